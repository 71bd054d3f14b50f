// What the doubles and the reproducers need of HIP and RCCL, in C. With REAL_HIP or REAL_RCCL,
// ROCm's own headers stand in, and the compiler holds every function against its real prototype.
#pragma once
#include <stddef.h>

#ifdef __cplusplus
#define C_API extern "C"
#define ANY_INT : int
#else
#define C_API
#define ANY_INT
#endif

#ifdef REAL_HIP
#include <hip/hip_runtime_api.h>
#else
typedef enum { hipSuccess = 0, hipErrorInvalidValue = 1, hipErrorOutOfMemory = 2, hipErrorNotReady = 600 } hipError_t;
typedef enum { hipStreamCaptureModeThreadLocal = 1 } hipStreamCaptureMode;
typedef enum { hipMemcpyHostToDevice = 1, hipMemcpyDeviceToHost = 2 } hipMemcpyKind;
#define hipStreamNonBlocking 1
typedef int hipDevice_t;
typedef struct { char bytes[16]; } hipUUID;
typedef void* hipDeviceptr_t;
typedef struct ihipStream_t* hipStream_t;
typedef struct ihipGraph* hipGraph_t;
typedef struct hipGraphExec* hipGraphExec_t;

C_API const char* hipGetErrorString(hipError_t);
C_API hipError_t hipGetDeviceCount(int*);
C_API hipError_t hipSetDevice(int);
C_API hipError_t hipMemGetInfo(size_t*, size_t*);
C_API hipError_t hipMalloc(void**, size_t);
C_API hipError_t hipHostMalloc(void**, size_t, unsigned);
C_API hipError_t hipFree(void*);
C_API hipError_t hipHostFree(void*);
C_API hipError_t hipMemcpyAsync(void*, const void*, size_t, hipMemcpyKind, hipStream_t);
C_API hipError_t hipStreamCreateWithFlags(hipStream_t*, unsigned);
C_API hipError_t hipStreamSynchronize(hipStream_t);
C_API hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode);
C_API hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t*);
C_API hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t*, hipGraph_t, unsigned long long);
C_API hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t);
C_API hipError_t hipGraphExecDestroy(hipGraphExec_t);
C_API hipError_t hipGraphDestroy(hipGraph_t);
#endif

#define BUFFERS const void *in, void *out, size_t n, ncclDataType_t type
#define CONTEXT ncclComm_t c, hipStream_t s

#ifdef REAL_RCCL
#include <rccl/rccl.h>
#else
typedef enum { ncclSuccess = 0, ncclInternalError = 3, ncclInvalidArgument = 4, ncclInvalidUsage = 5 } ncclResult_t;
typedef enum ANY_INT { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg } ncclRedOp_t;
typedef enum {
  ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64,
  ncclFloat16, ncclFloat32, ncclFloat64, ncclBfloat16
} ncclDataType_t;
typedef enum { ncclScalarDevice, ncclScalarHostImmediate } ncclScalarResidence_t;
#define NCCL_SPLIT_NOCOLOR -1
#define NCCL_WIN_COLL_SYMMETRIC 1
typedef struct { char internal[128]; } ncclUniqueId;
typedef struct ncclComm* ncclComm_t;
typedef struct ncclConfig ncclConfig_t;
typedef struct ncclWindow* ncclWindow_t;

C_API const char* ncclGetErrorString(ncclResult_t);
C_API ncclResult_t ncclGetUniqueId(ncclUniqueId*);
C_API ncclResult_t ncclCommInitRank(ncclComm_t*, int, ncclUniqueId, int);
C_API ncclResult_t ncclCommSplit(ncclComm_t, int, int, ncclComm_t*, ncclConfig_t*);
C_API ncclResult_t ncclCommDestroy(ncclComm_t);
C_API ncclResult_t ncclCommAbort(ncclComm_t);
C_API ncclResult_t ncclGroupStart(void);
C_API ncclResult_t ncclGroupEnd(void);
C_API ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t*, void*, ncclDataType_t, ncclScalarResidence_t, ncclComm_t);
C_API ncclResult_t ncclRedOpDestroy(ncclRedOp_t, ncclComm_t);
C_API ncclResult_t ncclMemAlloc(void**, size_t);
C_API ncclResult_t ncclMemFree(void*);
C_API ncclResult_t ncclCommRegister(ncclComm_t, void*, size_t, void**);
C_API ncclResult_t ncclCommDeregister(ncclComm_t, void*);
C_API ncclResult_t ncclCommWindowRegister(ncclComm_t, void*, size_t, ncclWindow_t*, int);
C_API ncclResult_t ncclCommWindowDeregister(ncclComm_t, ncclWindow_t);
C_API ncclResult_t ncclSend(const void*, size_t, ncclDataType_t, int, CONTEXT);
C_API ncclResult_t ncclRecv(void*, size_t, ncclDataType_t, int, CONTEXT);
C_API ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t, CONTEXT);
C_API ncclResult_t ncclReduceScatter(BUFFERS, ncclRedOp_t, CONTEXT);
C_API ncclResult_t ncclReduce(BUFFERS, ncclRedOp_t, int, CONTEXT);
C_API ncclResult_t ncclAllGather(BUFFERS, CONTEXT);
C_API ncclResult_t ncclBroadcast(BUFFERS, int, CONTEXT);
C_API ncclResult_t ncclAllToAll(BUFFERS, CONTEXT);
C_API ncclResult_t ncclGather(BUFFERS, int, CONTEXT);
C_API ncclResult_t ncclScatter(BUFFERS, int, CONTEXT);
#endif

static inline size_t itemsize(ncclDataType_t type) {
  const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return sizes[type];
}
