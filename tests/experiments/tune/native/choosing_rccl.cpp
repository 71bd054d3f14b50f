// Stands in front of the RCCL double, for the built-in engine.
#include "choosing.h"

#define NEXT(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

enum { INVALID_USAGE = 5 };
static const char* last_error = "";

extern "C" {
struct UniqueId { char internal[128]; };

const char* ncclGetLastError(void*) { return last_error; }

int ncclCommInitRank(void** comm, int ranks, UniqueId id, int rank) {
  if (rank == 0) start(ranks);
  return NEXT(ncclCommInitRank)(comm, ranks, id, rank);
}

int ncclAllGather(void* in, void* out, size_t count, int type, void* comm, void* stream) {
  choose(ALL_GATHER, 4 * count * world);
  return NEXT(ncclAllGather)(in, out, count, type, comm, stream);
}

int ncclAllReduce(void* in, void* out, size_t count, int type, int op, void* comm, void* stream) {
  Choice choice = choose(ALL_REDUCE, 4 * count);
  if (choice.refused())
    return last_error = "No algorithm/protocol available for function AllReduce", INVALID_USAGE;
  count -= choice.wrong() && count >= 1024;
  return NEXT(ncclAllReduce)(in, out, count, type, op, comm, stream);
}
}
