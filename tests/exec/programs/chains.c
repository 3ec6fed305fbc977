/* chains SEED: GEMMs of random shapes on each other's results, among memsets, changes of stream, and GEMMs
 * on a stream that nothing orders. It prints a hash of every matrix. */
#include "program.h"

enum { CALLS = 40, CONSTANT = 2, CHANGING = 4, MATRICES = CONSTANT + CHANGING + 1, ELEMENTS = MIB / sizeof(float) };

static Handle blas;
static Address matrices[MATRICES];
static float values[ELEMENTS];

static int between(int least, int most) { return least + rand() % (most - least + 1); }

static void multiply(int a, int b, int c, Handle stream) {
    const float alpha = 0.125, beta = 0.5;
    int sides[] = {between(130, 1500), between(130, 170)}, is_tall = rand() % 2, k = between(16, 170);
    int m = sides[!is_tall], n = sides[is_tall], flip_a = rand() % 2, flip_b = rand() % 2;
    OK(cublasSetStream_v2(blas, stream));
    OK(cublasSgemm_v2(blas, flip_a, flip_b, m, n, k, &alpha, matrices[a], flip_a ? k : m, matrices[b], flip_b ? n : k,
                      &beta, matrices[c], m));
}

int main(int count, char **arguments) {
    Handle streams[3], event;
    Address filler;
    EXPECT(count == 2);
    srand(atoi(arguments[1]));
    start(0);
    OK(cublasCreate_v2(&blas) | cuEventCreate(&event, 0));
    for (int i = 0; i < 3; i++) OK(cuStreamCreate(&streams[i], NON_BLOCKING));
    for (int i = 0; i < MATRICES; i++) {
        for (int j = 0; j < ELEMENTS; j++) values[j] = rand() % 3 - 1;
        OK(cuMemAlloc_v2(&matrices[i], MIB) | cuMemcpyHtoD_v2(matrices[i], values, MIB));
    }
    /* The oldest memory goes to the host first. */
    OK(cuMemAlloc_v2(&filler, 7 * MIB) | cuCtxSynchronize());

    for (int call = 0, now = 0; call < CALLS; call++) {
        int a, b, c = CONSTANT + rand() % CHANGING, kind = rand() % 10;
        do a = rand() % (CONSTANT + CHANGING), b = rand() % (CONSTANT + CHANGING);
        while (a == c || b == c);
        if (kind == 0) OK(cuMemsetD32Async(matrices[c], 0, between(1, ELEMENTS / 8), streams[now]));
        if (kind == 1) OK(cuEventRecord(event, streams[now]) | cuStreamWaitEvent(streams[!now], event, 0)), now = !now;
        if (kind == 2) multiply(0, 1, MATRICES - 1, streams[2]);
        if (kind > 2) multiply(a, b, c, streams[now]);
    }
    OK(cuCtxSynchronize());
    for (int i = 0; i < MATRICES; i++) {
        uint32_t words[ELEMENTS], hash = 0;
        OK(cuMemcpyDtoH_v2(words, matrices[i], MIB));
        for (int j = 0; j < ELEMENTS; j++) hash = hash * 1000003 + words[j] / 3;
        printf("%x\n", hash);
    }
}
