/* products CALL OPS M N K BATCH: C = 2 op(A) op(B) - C, three times on each of two streams, in padded
 * matrices of small whole numbers, so that any order of summing is exact. It prints a hash of each C. */
#include "program.h"

int cublasGetStream_v2(Handle, Handle *);
int cublasSgemmBatched(Handle, int, int, int, int, int, const float *, Address, int, Address, int, const float *, Address, int, int);
int cublasGemmEx(Handle, int, int, int, int, int, const float *, Address, int, int, Address, int, int,
                 const float *, Address, int, int, int, int);
int cublasGemmStridedBatchedEx(Handle, int, int, int, int, int, const float *, Address, int, int, int64_t, Address, int,
                               int, int64_t, const float *, Address, int, int, int64_t, int, int, int);
int cublasLtCreate(Handle *), cublasLtMatmulDescCreate(Handle *, int, int);
int cublasLtMatrixLayoutCreate(Handle *, int, uint64_t, uint64_t, int64_t);
int cublasLtMatmulDescSetAttribute(Handle, int, const void *, size_t);
int cublasLtMatrixLayoutSetAttribute(Handle, int, const void *, size_t);
int cublasLtMatmul(Handle, Handle, const float *, Address, Handle, Address, Handle, const float *, Address, Handle,
                   Address, Handle, const void *, void *, size_t, Handle);

enum { F32 = 0, COMPUTE_32F = 68, ANY_ALGORITHM = -1, PADDING = 8 };
enum { TRANSPOSE_A = 3, TRANSPOSE_B = 4, BATCH_COUNT = 5, BATCH_STRIDE = 6 };

typedef struct { Address at, pointers; int leading; int64_t stride; size_t bytes; Handle layout; } Matrix;

static int m, n, k, batch, ops[2];
static Handle blas, lt, how;

static Matrix matrix(int rows, int columns) {
    Matrix made = {.leading = rows + PADDING, .stride = (int64_t)(rows + PADDING) * columns};
    float *values = malloc(made.bytes = made.stride * batch * sizeof *values);
    for (int64_t i = 0; i < made.stride * batch; i++) values[i] = rand() % 7 - 3;
    OK(cuMemAlloc_v2(&made.at, made.bytes));
    OK(cuMemcpyHtoD_v2(made.at, values, made.bytes));
    /* In another order than the matrices', so that no stride could stand in. */
    Address *pointers;
    OK(cuMemHostAlloc((void **)&pointers, batch * sizeof *pointers, 2));
    for (int i = 0; i < batch; i++) pointers[i] = made.at + (i + rows) % batch * made.stride * sizeof *values;
    made.pointers = (Address)pointers;
    OK(cublasLtMatrixLayoutCreate(&made.layout, F32, rows, columns, made.leading));
    OK(cublasLtMatrixLayoutSetAttribute(made.layout, BATCH_COUNT, &batch, sizeof batch));
    OK(cublasLtMatrixLayoutSetAttribute(made.layout, BATCH_STRIDE, &made.stride, sizeof made.stride));
    free(values);
    return made;
}

static int multiply(const char *call, Matrix a, Matrix b, Matrix c, Handle stream) {
    const float alpha = 2, beta = -1;
    if (!strcmp(call, "lt"))
        return cublasLtMatmul(lt, how, &alpha, a.at, a.layout, b.at, b.layout, &beta, c.at, c.layout, c.at, c.layout,
                              NULL, NULL, 0, stream);
    if (!strcmp(call, "sgemm"))
        return cublasSgemm_v2(blas, ops[0], ops[1], m, n, k, &alpha, a.at, a.leading, b.at, b.leading, &beta, c.at, c.leading);
    if (!strcmp(call, "arrays"))
        return cublasSgemmBatched(blas, ops[0], ops[1], m, n, k, &alpha, a.pointers, a.leading, b.pointers, b.leading,
                                  &beta, c.pointers, c.leading, batch);
    if (!strcmp(call, "ex"))
        return cublasGemmEx(blas, ops[0], ops[1], m, n, k, &alpha, a.at, F32, a.leading, b.at, F32, b.leading, &beta,
                            c.at, F32, c.leading, COMPUTE_32F, ANY_ALGORITHM);
    return cublasGemmStridedBatchedEx(blas, ops[0], ops[1], m, n, k, &alpha, a.at, F32, a.leading, a.stride, b.at, F32,
                                      b.leading, b.stride, &beta, c.at, F32, c.leading, c.stride, batch, COMPUTE_32F,
                                      ANY_ALGORITHM);
}

static void print_hash(Matrix c) {
    float *values = malloc(c.bytes);
    uint64_t hash = 0;
    OK(cuMemcpyDtoH_v2(values, c.at, c.bytes));
    for (size_t i = 0; i < c.bytes / sizeof *values; i++) {
        EXPECT(values[i] == values[i]);
        hash = hash * 1000003 + (int64_t)values[i];
    }
    printf("%llx\n", (unsigned long long)hash);
}

int main(int count, char **arguments) {
    Handle streams[2], current;
    EXPECT(count == 7);
    for (int i = 0; i < 2; i++) ops[i] = arguments[2][i] == 'T';
    m = atoi(arguments[3]), n = atoi(arguments[4]), k = atoi(arguments[5]), batch = atoi(arguments[6]);
    start(0);
    OK(cublasCreate_v2(&blas));
    OK(cublasLtCreate(&lt));
    OK(cublasLtMatmulDescCreate(&how, COMPUTE_32F, F32));
    for (int i = 0; i < 2; i++) {
        OK(cublasLtMatmulDescSetAttribute(how, TRANSPOSE_A + i, &ops[i], sizeof *ops));
        OK(cuStreamCreate(&streams[i], NON_BLOCKING));
    }
    /* The oldest memory goes to the host first. */
    Matrix a = ops[0] ? matrix(k, m) : matrix(m, k), b = ops[1] ? matrix(n, k) : matrix(k, n);
    Matrix c[] = {matrix(m, n), matrix(m, n)};
    for (int round = 0; round < 3; round++) {
        /* The inputs change, so a copy of one that was kept from the round before is stale. */
        OK(cuCtxSynchronize());
        OK(cuMemsetD8_v2(a.at + a.bytes / 4 * round, 0, a.bytes / 64 * 4));
        OK(cuMemsetD8_v2(b.at + b.bytes / 4 * round, 0, b.bytes / 64 * 4));
        OK(cuCtxSynchronize());
        for (int i = 0; i < 2; i++) {
            OK(cublasSetStream_v2(blas, streams[i]));
            OK(multiply(arguments[1], a, b, c[i], streams[i]));
            OK(cublasGetStream_v2(blas, &current));
            EXPECT(current == streams[i]);
        }
    }
    for (int i = 0; i < 2; i++) {
        OK(cuStreamSynchronize(streams[i]));
        print_hash(c[i]);
    }
}
