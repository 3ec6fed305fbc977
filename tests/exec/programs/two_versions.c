/* With VERSION, a cuBLAS whose GEMM gives that number. With CALLER, a library that calls it.
 * two_versions CALLER CALLER: prints what the two get, in turn. */
#include <dlfcn.h>
#include <stdio.h>

#if defined VERSION
int cublasSgemm_v2(void) { return VERSION; }
#elif defined CALLER
int cublasSgemm_v2(void);
int multiply(void) { return cublasSgemm_v2(); }
#else
int main(int count, char **arguments) {
    int (*callers[2])(void);
    for (int i = 0; i < 2; i++) callers[i] = dlsym(dlopen(arguments[1 + i], RTLD_NOW), "multiply");
    for (int i = 0; i < 6; i++) printf("%d ", callers[i % 2]());
}
#endif
