/* overlap STREAM BETWEEN: two GEMMs whose first inputs are on the host, with something between them that
 * may write the second's. It prints the microseconds that they took, and a hash of the second's result. */
#include "program.h"

enum { SIDE = 256, BYTES = SIDE * SIDE * sizeof(float), TWO = 0x40000000 };

static Handle blas;

static Address matrix(void) {
    static float values[SIDE * SIDE];
    Address made;
    for (size_t i = 0; i < COUNT(values); i++) values[i] = rand() % 7 - 3;
    OK(cuMemAlloc_v2(&made, BYTES));
    OK(cuMemcpyHtoD_v2(made, values, BYTES));
    return made;
}

static void multiply(Address a, Address b, Address c, Handle stream) {
    const float one = 1, zero = 0;
    OK(cublasSetStream_v2(blas, stream));
    OK(cublasSgemm_v2(blas, 0, 0, SIDE, SIDE, SIDE, &one, a, SIDE, b, SIDE, &zero, c, SIDE));
}

int main(int count, char **arguments) {
    EXPECT(count == 3);
    const char *kind = arguments[1], *between = arguments[2];
    Handle stream = NULL, other, began, written, ended;
    start(0);
    OK(cublasCreate_v2(&blas));
    unsigned flags = strcmp(kind, "blocking") ? NON_BLOCKING : 0;
    if (strcmp(kind, "legacy")) OK(cuStreamCreate(&stream, flags));
    OK(cuStreamCreate(&other, flags));
    OK(cuEventCreate(&began, 0) | cuEventCreate(&written, 0) | cuEventCreate(&ended, 0));
    /* The oldest memory goes to the host first. */
    Address first = matrix(), second = matrix(), filler;
    OK(cuMemAlloc_v2(&filler, 8 * MIB));
    Address b = matrix(), c = matrix();
    OK(cuCtxSynchronize());
    /* The workspace is made here, and grows to hold two inputs. */
    multiply(first, second, c, stream);
    OK(cuCtxSynchronize());

    int is_elsewhere = !strcmp(between, "wait") || !strcmp(between, "legacy-event");
    if (is_elsewhere) OK(cuMemsetD32Async(second, TWO, SIDE, other) | cuEventRecord(written, other));
    if (!strcmp(between, "stream")) OK(cuMemsetD32Async(second, TWO, SIDE, stream));
    OK(cuEventRecord(began, stream));
    Address output = !strcmp(between, "output") ? second : filler;
    multiply(first, b, output, strcmp(between, "stream") ? stream : other);
    if (!strcmp(between, "kernel")) OK(update(0, second, ROW, stream));
    if (!strcmp(between, "memset")) OK(cuMemsetD32Async(second, TWO, SIDE, stream));
    if (!strcmp(between, "wait")) OK(cuStreamWaitEvent(stream, written, 0));
    if (!strcmp(between, "legacy-event")) OK(cuEventRecord(written, NULL));
    multiply(second, b, c, stream);
    OK(cuEventRecord(ended, stream));
    OK(cuCtxSynchronize());

    static uint32_t result[SIDE * SIDE];
    uint32_t hash = 0;
    float milliseconds;
    OK(cuMemcpyDtoH_v2(result, c, BYTES));
    for (size_t i = 0; i < COUNT(result); i++) hash = hash * 1000003 + result[i] / 3;
    OK(cuEventElapsedTime(&milliseconds, began, ended));
    printf("microseconds %.0f\nhash %u\n", milliseconds * 1e3, hash);
}
