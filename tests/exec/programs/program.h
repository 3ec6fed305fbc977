/* What the programs that link the driver share: starting, and data that shows whether it is whole. */
#include "driver.h"

/* The update kernel adds 1 to each word of whole rows. */
enum { ROW = 512 };

typedef struct { uint64_t device, pinned, registered, managed, pool, others[5]; } Live;
Live fakeCudaLive(void);

int cublasCreate_v2(Handle *), cublasSetStream_v2(Handle, Handle);
int cublasSgemm_v2(Handle, int, int, int, int, int, const float *, Address, int, Address, int, const float *, Address, int);

static Handle contexts[2], modules[2], updates[2];
static const char PTX[] = ".entry update(.param .u64 data, .param .u64 rows)";

static inline void start(int gpu) {
    char name[64];
    OK(cuInit(0));
    OK(cuDeviceGetName(name, sizeof name, gpu));
    EXPECT(!strncmp(name, "Fake ", 5));
    OK(cuDevicePrimaryCtxRetain(&contexts[gpu], gpu));
    OK(cuCtxSetCurrent(contexts[gpu]));
    OK(cuModuleLoadData(&modules[gpu], PTX));
    OK(cuModuleGetFunction(&updates[gpu], modules[gpu], "update"));
}

static inline int update(int gpu, Address address, size_t bytes, Handle stream) {
    size_t rows = bytes / ROW;
    return cuLaunchKernel(updates[gpu], 4, 1, 1, 256, 1, 1, 0, stream, (void *[]){&address, &rows}, NULL);
}

/* Words that differ everywhere, and by `seed`. A seed one higher is what an update leaves. */
static inline uint64_t *pattern(size_t bytes, uint64_t seed) {
    uint64_t *words = malloc(bytes);
    for (size_t i = 0; i < bytes / 8; i++) words[i] = i * 0x9e3779b97f4a7c15 + seed;
    return words;
}

static inline void fill(Address address, size_t bytes, uint64_t seed) {
    uint64_t *words = pattern(bytes, seed);
    OK(cuMemcpyHtoD_v2(address, words, bytes));
    OK(cuStreamSynchronize(NULL));
    free(words);
}

static inline void verify(Address address, size_t bytes, uint64_t seed) {
    uint64_t *wanted = pattern(bytes, seed), *found = malloc(bytes);
    OK(cuMemcpyDtoH_v2(found, address, bytes));
    EXPECT(!memcmp(found, wanted, bytes));
    free(wanted), free(found);
}

static inline Address filled(size_t bytes, uint64_t seed) {
    Address address;
    OK(cuMemAlloc_v2(&address, bytes));
    fill(address, bytes, seed);
    return address;
}
