// Stands in front of NCCL, and repeats $SLOWDOWN percent of the groups of all-reduces, into memory
// of its own. Calls on a GPU return at once, so a pause in them would not add to their time.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <nccl.h>
#include <stdlib.h>

#define REAL(name) ({ static __typeof__(&name) real; real ? real : (real = dlsym(RTLD_NEXT, #name)); })
#define MAX_RANKS 8
#define MAX_BYTES (64 << 20)

static struct { const void* in; size_t count; ncclComm_t comm; cudaStream_t stream; } calls[MAX_RANKS];
static void* scratch[MAX_RANKS];
static int listed;
static double percent, owed;

__attribute__((constructor)) static void choose(void) { percent = atof(getenv("SLOWDOWN")); }

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  if (listed < MAX_RANKS && type == ncclFloat32 && count <= MAX_BYTES / 4) {
    calls[listed].in = in, calls[listed].count = count;
    calls[listed].comm = comm, calls[listed++].stream = stream;
  }
  return REAL(ncclAllReduce)(in, out, count, type, op, comm, stream);
}

ncclResult_t ncclGroupEnd(void) {
  for (int i = 0; i < listed; i++)
    if (!scratch[i]) REAL(ncclMemAlloc)(&scratch[i], MAX_BYTES);
  ncclResult_t result = REAL(ncclGroupEnd)();
  if (result == ncclSuccess && listed && (owed += percent) >= 100) {
    owed -= 100;
    REAL(ncclGroupStart)();
    for (int i = 0; i < listed; i++)
      REAL(ncclAllReduce)(calls[i].in, scratch[i], calls[i].count, ncclFloat32, ncclSum, calls[i].comm, calls[i].stream);
    result = REAL(ncclGroupEnd)();
  }
  listed = 0;
  return result;
}
