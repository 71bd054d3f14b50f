// Stands in front of NCCL or the RCCL double. It never touches memory, so it suits a real GPU.
#include <dlfcn.h>
#include <sys/stat.h>

#include "fault.h"

#define NEXT(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

static int own_rank;

extern "C" {
struct UniqueId { char internal[128]; };
int ncclBroadcast(const float*, float*, size_t, int, int, void*, void*);
int ncclMemAlloc(void**, size_t);

int ncclCommInitRank(void** comm, int ranks, UniqueId id, int rank) {
  own_rank = rank;
  if (void* lost; fault() == "gpu_leak_at_init") NEXT(ncclMemAlloc)(&lost, 6 << 20);
  if (fault() == "second_start" && mkdir("first", 0700) && !mkdir("second", 0700)) raise(SIGSEGV);
  return NEXT(ncclCommInitRank)(comm, ranks, id, rank);
}

int ncclCommCount(void* comm, int* count) {
  int result = NEXT(ncclCommCount)(comm, count);
  *count -= fault() == "fewer_ranks";
  return result;
}

int ncclCommDestroy(void* comm) {
  if (void* lost; fault() == "gpu_leak_at_end") NEXT(ncclMemAlloc)(&lost, 6 << 20);
  if (fault() == "crash_at_shutdown") maybe_fall(own_rank, "crash");
  if (fault() == "bad_exit") atexit([] { _exit(5); });
  return NEXT(ncclCommDestroy)(comm);
}

int ncclAllReduce(const float* in, float* out, size_t count, int type, int op, void* comm, void* stream) {
  static auto real = NEXT(ncclAllReduce);
  std::string now = fault(count);
  maybe_fall(own_rank, now);
  if (void* lost; fault() == "gpu_leak") NEXT(ncclMemAlloc)(&lost, 2 << 20);
  if (now == "error" && own_rank == 1) return 3;
  if (now == "untouched" || skips_this_call(count, now)) return 0;
  if (now == "underrun") real(in, out - 1, 1, type, op, comm, stream);
  if (now == "changed_input" && in != out) {
    real(in, out, count, type, op, comm, stream);
    return real(in + 5, const_cast<float*>(in) + 5, 1, type, op, comm, stream);
  }
  if (now == "dropped_tail") count--;
  if (now == "overrun") count++;
  if (now == "missing_share") return NEXT(ncclBroadcast)(in, out, count, type, 0, comm, stream);
  if (now == "swapped_blocks") {
    real(in, out + count / 2, count / 2, type, op, comm, stream);
    return real(in + count / 2, out, count / 2, type, op, comm, stream);
  }
  return real(in, out, count, type, op, comm, stream);
}
}
