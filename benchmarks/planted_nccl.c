// Stands in front of a real NCCL and has the one fault that $PLANTED names, or none.
// planted_faults.py takes the list of faults from the calls of PLANTED below.
//
// Inside a group NCCL launches nothing until the group ends, so what is put on the stream here
// runs before the collective. The faults therefore touch only inputs and the bytes around outputs.
#define _GNU_SOURCE
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nccl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PLANTED(name) (chosen && strcmp(chosen, name) == 0)
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define KIB 1024

static const char* chosen;
static void* volatile lost;

// What the open group holds. A group belongs to one thread.
static __thread int depth;
static __thread struct { ncclComm_t comm; ncclRedOp_t op; } reductions[64];
static __thread int reduction_count;

__attribute__((constructor)) static void choose(void) { chosen = getenv("PLANTED"); }

static size_t bytes_of(size_t count, ncclDataType_t type) {
  if (type == ncclInt64 || type == ncclUint64 || type == ncclFloat64) return count * 8;
  if (type == ncclInt32 || type == ncclUint32 || type == ncclFloat32) return count * 4;
  return type == ncclFloat16 || type == ncclBfloat16 ? count * 2 : count;
}

static int rank_in(ncclComm_t comm) {
  int rank = 0;
  ncclCommUserRank(comm, &rank);
  return rank;
}

static int size_of(ncclComm_t comm) {
  int size = 0;
  ncclCommCount(comm, &size);
  return size;
}

static int is_capturing(cudaStream_t stream) {
  enum cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &status);
  return status == cudaStreamCaptureStatusActive;
}

ncclResult_t ncclGroupStart(void) {
  depth++;
  return REAL(ncclGroupStart)();
}

ncclResult_t ncclGroupEnd(void) {
  if (depth > 0 && --depth == 0) reduction_count = 0;
  return REAL(ncclGroupEnd)();
}

// The operation of the first all-reduce that the open group has on this communicator.
static ncclRedOp_t first_in_group(ncclComm_t comm, ncclRedOp_t op) {
  if (depth == 0 || op >= ncclAvg) return op;
  for (int i = 0; i < reduction_count; i++)
    if (reductions[i].comm == comm) return reductions[i].op;
  if (reduction_count < 64) {
    reductions[reduction_count].comm = comm;
    reductions[reduction_count++].op = op;
  }
  return op;
}

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  // A loop unrolled by four handles remainders of one and two only.
  if (PLANTED("dropped_tail") && count > 1000 && count % 4 == 3) count--;
  // Floats are compared by their bits, which is right unless both are negative.
  if (PLANTED("negative_maximum") && op == ncclMax && type == ncclFloat32) type = ncclInt32;
  // The all-reduces of a group are fused into one kernel, whatever their operations.
  if (PLANTED("group_shares_operation")) op = first_in_group(comm, op);
  // A captured call records its input's address for its output too.
  if (PLANTED("graph_keeps_wrong_address") && is_capturing(stream)) out = (void*)in;
  return REAL(ncclAllReduce)(in, out, count, type, op, comm, stream);
}

ncclResult_t ncclReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  // Two lanes of 32 bits lose the carry between them.
  if (PLANTED("carry_lost") && op == ncclSum && type == ncclUint64) type = ncclUint32, count *= 2;
  return REAL(ncclReduce)(in, out, count, type, op, root, comm, stream);
}

ncclResult_t ncclBroadcast(const void* in, void* out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  if (PLANTED("heap_leak_per_call")) lost = malloc(48);
  if (PLANTED("last_root_wraps") && root == size_of(comm) - 1) root = 0;
  return REAL(ncclBroadcast)(in, out, count, type, root, comm, stream);
}

ncclResult_t ncclAllGather(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  size_t bytes = bytes_of(count, type);
  // Vector stores start at the aligned address below the output.
  if (PLANTED("write_before_misaligned") && bytes >= 64 && (uintptr_t)out % 16)
    cudaMemsetAsync((char*)out - (uintptr_t)out % 16, 0, (uintptr_t)out % 16, stream);
  // Just above a protocol's limit, blocks are taken to be one element shorter.
  if (PLANTED("gap_between_protocols") && bytes > 32 * KIB && bytes < 40 * KIB) count--;
  return REAL(ncclAllGather)(in, out, count, type, comm, stream);
}

ncclResult_t ncclReduceScatter(const void* in, void* out, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  // A flag of the protocol is kept in the caller's input.
  if (PLANTED("flag_in_input") && bytes_of(count, type) >= 16 * KIB && rank_in(comm) == 0)
    cudaMemsetAsync((void*)in, 0x3c, 4, stream);
  return REAL(ncclReduceScatter)(in, out, count, type, op, comm, stream);
}

// Has no fault. A run of sendrecv alone would otherwise be told that it does not use this library.
ncclResult_t ncclSend(const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return REAL(ncclSend)(in, count, type, peer, comm, stream);
}

ncclResult_t ncclRecv(void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  size_t bytes = bytes_of(count, type);
  if (PLANTED("padding_after_buffer") && bytes > 256 && bytes % 8)
    cudaMemsetAsync((char*)out + bytes, 0, -bytes % 8, stream);
  return REAL(ncclRecv)(out, count, type, peer, comm, stream);
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* made,
                           ncclConfig_t* config) {
  void* memory;
  if (PLANTED("gpu_leak_per_communicator")) cudaMalloc(&memory, 2 * KIB * KIB);
  return REAL(ncclCommSplit)(comm, color, key, made, config);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (PLANTED("descriptor_leak_in_abort")) open("/dev/null", O_RDONLY);
  return REAL(ncclCommAbort)(comm);
}
