// The types of HIP and RCCL that the doubles need. With REAL_HIP or REAL_RCCL, ROCm's own headers
// stand in, and the compiler holds every function of the doubles against its real prototype.
#pragma once
#include <cstddef>

#ifdef REAL_HIP
#include <hip/hip_runtime_api.h>
#else
enum hipError_t { hipSuccess = 0, hipErrorInvalidValue = 1, hipErrorOutOfMemory = 2, hipErrorNotReady = 600 };
enum hipStreamCaptureMode { hipStreamCaptureModeThreadLocal = 1 };
using hipDevice_t = int;
using hipDeviceptr_t = void*;
using hipStream_t = struct ihipStream_t*;
using hipGraph_t = struct ihipGraph*;
using hipGraphExec_t = struct hipGraphExec*;
#endif

#ifdef REAL_RCCL
#include <rccl/rccl.h>
#else
enum ncclResult_t { ncclSuccess = 0, ncclInternalError = 3, ncclInvalidArgument = 4, ncclInvalidUsage = 5 };
enum ncclRedOp_t { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg };
enum ncclDataType_t {
  ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64,
  ncclFloat16, ncclFloat32, ncclFloat64, ncclBfloat16
};
struct ncclUniqueId { char internal[128]; };
using ncclComm_t = struct ncclComm*;
#endif

inline size_t itemsize(ncclDataType_t type) {
  const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
  return sizes[type];
}
