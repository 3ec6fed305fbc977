/* The little of cuda.h that these programs need, and what they share. They run on the fake driver only. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof array / sizeof *array)
#define EXPECT(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition), _Exit(90)))
#define GIVES(wanted, call) gives(wanted, call, __LINE__, #call)
#define OK(call) gives(0, call, __LINE__, #call)

static inline void gives(int wanted, int status, int line, const char *call) {
    if (status != wanted) fprintf(stderr, "line %d: %s gave %d\n", line, call, status), _Exit(90);
}

typedef uint64_t Address;
typedef void *Handle;
typedef struct { int type, id; } Location;
typedef struct { int type, handle_types; Location location; uint64_t unused[2]; } Properties;
typedef struct { int type, handle_types; Location location; uint64_t unused[9]; } PoolProperties;
typedef struct { Location location; int flags; } Access;
typedef struct { unsigned grid[3], block[3], shared; Handle stream; void *attributes; unsigned count; } Launch;
typedef struct { size_t x, y; int type; void *host; Address device; Handle array; size_t pitch; } CopySide;
typedef struct { CopySide from, to; size_t width, height; } Copy2D;

enum { OUT_OF_MEMORY = 2 };
enum { PINNED = 1, MANAGED = 2 };
enum { ON_DEVICE = 1, ON_HOST = 2, ON_HOST_NUMA = 3 };
enum { NON_BLOCKING = 1, READ_WRITE = 3, FILE_DESCRIPTOR = 1 };
enum { CAPTURE_GLOBAL, CAPTURE_THREAD_LOCAL, CAPTURE_RELAXED };

int cuInit(unsigned), cuDeviceGetName(char *, int, int), cuDeviceTotalMem_v2(size_t *, int);
int cuDevicePrimaryCtxRetain(Handle *, int), cuDevicePrimaryCtxReset_v2(int);
int cuCtxSetCurrent(Handle), cuCtxGetCurrent(Handle *), cuCtxSynchronize(void);
int cuCtxEnablePeerAccess(Handle, unsigned);
int cuGetProcAddress(const char *, void **, int, uint64_t);
int cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *);

int cuMemGetInfo_v2(size_t *, size_t *), cuMemGetAddressRange_v2(Address *, size_t *, Address);
int cuPointerGetAttribute(void *, int, Address);
int cuMemAlloc_v2(Address *, size_t), cuMemFree_v2(Address);
int cuMemAllocPitch_v2(Address *, size_t *, size_t, size_t, unsigned);
int cuMemAllocManaged(Address *, size_t, unsigned);
int cuMemHostAlloc(void **, size_t, unsigned), cuMemFreeHost(void *);
int cuMemHostRegister_v2(void *, size_t, unsigned), cuMemHostUnregister(void *);
int cuMemAllocAsync(Address *, size_t, Handle), cuMemFreeAsync(Address, Handle);
int cuMemAllocFromPoolAsync(Address *, size_t, Handle, Handle);
int cuMemPoolCreate(Handle *, const PoolProperties *), cuMemPoolDestroy(Handle);
int cuMemGetDefaultMemPool(Handle *, Location *, int), cuMemGetMemPool(Handle *, Location *, int);
int cuMemSetMemPool(Location *, int, Handle);
int cuDeviceGetDefaultMemPool(Handle *, int), cuMemPoolTrimTo(Handle, size_t);
int cuMemAddressReserve(Address *, size_t, size_t, Address, uint64_t), cuMemAddressFree(Address, size_t);
int cuMemCreate(Handle *, size_t, const Properties *, uint64_t), cuMemRelease(Handle);
int cuMemMap(Address, size_t, size_t, Handle, uint64_t), cuMemUnmap(Address, size_t);
int cuMemSetAccess(Address, size_t, const Access *, size_t);

int cuMemcpyHtoD_v2(Address, const void *, size_t), cuMemcpyDtoH_v2(void *, Address, size_t);
int cuMemcpyHtoDAsync_v2(Address, const void *, size_t, Handle);
int cuMemcpyDtoHAsync_v2(void *, Address, size_t, Handle);
int cuMemcpyDtoDAsync_v2(Address, Address, size_t, Handle), cuMemcpyAsync(Address, Address, size_t, Handle);
int cuMemcpy2DAsync_v2(const Copy2D *, Handle);
int cuMemsetD8_v2(Address, unsigned char, size_t), cuMemsetD8Async(Address, unsigned char, size_t, Handle);
int cuMemsetD32Async(Address, unsigned, size_t, Handle);

int cuStreamCreate(Handle *, unsigned), cuStreamDestroy_v2(Handle), cuStreamSynchronize(Handle);
int cuEventCreate(Handle *, unsigned), cuEventRecord(Handle, Handle), cuStreamWaitEvent(Handle, Handle, unsigned);
int cuEventElapsedTime(float *, Handle, Handle);
int cuStreamBeginCapture_v2(Handle, int), cuStreamEndCapture(Handle, Handle *);
int cuThreadExchangeStreamCaptureMode(int *);
int cuGraphInstantiateWithFlags(Handle *, Handle, uint64_t), cuGraphLaunch(Handle, Handle);
int cuGraphDestroy(Handle), cuGraphExecDestroy(Handle);
int cuModuleLoadData(Handle *, const void *), cuModuleUnload(Handle);
int cuModuleGetFunction(Handle *, Handle, const char *);
int cuLaunchKernel(Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void **, void **);
int cuLaunchKernelEx(const Launch *, Handle, void **, void **);

typedef struct { char bytes[64]; } IpcHandle;
int cuIpcGetMemHandle(IpcHandle *, Address), cuIpcOpenMemHandle_v2(Address *, IpcHandle, unsigned);
int cuIpcCloseMemHandle(Address);
int cuMemRetainAllocationHandle(Handle *, Address), cuMemGetAllocationPropertiesFromHandle(Properties *, Handle);
int cuMemExportToShareableHandle(int *, Handle, int, uint64_t), cuMemImportFromShareableHandle(Handle *, intptr_t, int);
