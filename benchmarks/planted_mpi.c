// Stands in front of an MPI 4 library and has the one fault that $PLANTED names, or none.
// planted_faults.py takes the list of faults from the calls of PLANTED below.
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PLANTED(name) (chosen && strcmp(chosen, name) == 0)
#define KIB 1024

static const char* chosen;
static void* volatile lost;
static int follows_reduce;

__attribute__((constructor)) static void choose(void) {
  chosen = getenv("PLANTED");
  srand48(time(NULL) ^ getpid());
}

static size_t bytes_of(MPI_Count count, MPI_Datatype type) {
  int size;
  PMPI_Type_size(type, &size);
  return count * size;
}

static int rank_in(MPI_Comm comm) {
  int rank;
  PMPI_Comm_rank(comm, &rank);
  return rank;
}

static int size_of(MPI_Comm comm) {
  int size;
  PMPI_Comm_size(comm, &size);
  return size;
}

static int is_misaligned(const void* buffer) { return (uintptr_t)buffer % 16 != 0; }

static void* copy_of(const void* buffer, size_t bytes) {
  return memcpy(malloc(bytes + 1), buffer, bytes);
}

// Every wrapped blocking collective starts here. Returns whether the one before was a reduce.
static int begin(int is_reduce) {
  int followed = follows_reduce;
  follows_reduce = is_reduce;
  return followed;
}

static MPI_Datatype signed_twin(MPI_Datatype type) {
  if (type == MPI_UINT32_T || type == MPI_UNSIGNED) return MPI_INT32_T;
  return type;
}

int MPI_Allreduce_c(const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
                    MPI_Comm comm) {
  static struct { MPI_Count count; MPI_Datatype type; MPI_Op op; } plan;
  begin(0);
  // A loop unrolled by four handles remainders of one and two only.
  if (PLANTED("dropped_tail") && count > 1000 && count % 4 == 3) count--;
  if (PLANTED("unsigned_as_signed") && op == MPI_MAX) type = signed_twin(type);
  // The plan of the last call is reused, and its key lacks the operation.
  if (PLANTED("plan_keeps_operation") && count == plan.count && type == plan.type) op = plan.op;
  plan.count = count, plan.type = type, plan.op = op;
  int result = PMPI_Allreduce_c(in, out, count, type, op, comm);
  if (PLANTED("maximum_starts_at_zero") && op == MPI_MAX && type == MPI_FLOAT)
    for (float* value = out; value < (float*)out + count; value++) *value = *value < 0 ? 0 : *value;
  if (PLANTED("doubles_summed_as_floats") && op == MPI_SUM && type == MPI_DOUBLE)
    for (double* value = out; value < (double*)out + count; value++) *value = (float)*value;
  if (PLANTED("rare_race") && count > 0 && drand48() < 0.01)
    ((char*)out)[bytes_of(count / 2, type)] ^= 0x40;
  return result;
}

int MPI_Reduce_c(const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op, int root,
                 MPI_Comm comm) {
  size_t bytes = bytes_of(count, type);
  int is_root = rank_in(comm) == root;
  begin(1);
  if (PLANTED("one_rank_copies_nothing") && size_of(comm) == 1) return MPI_SUCCESS;
  // The algorithm for long messages gives each rank an equal share.
  if (PLANTED("remainder_of_shares") && bytes >= 128 * KIB) count -= count % size_of(comm);
  int result = PMPI_Reduce_c(in, out, count, type, op, root, comm);
  if (PLANTED("input_as_scratch") && !is_root && bytes > 2 * KIB) memset((void*)in, 0, 64);
  // An offload adds in fixed point, with eight bits of fraction.
  if (PLANTED("fractions_lost") && is_root && op == MPI_SUM && type == MPI_FLOAT)
    for (float* value = out; value < (float*)out + count; value++)
      if (*value > -1e6f && *value < 1e6f) *value = (int)(*value * 256) / 256.f;
  return result;
}

int MPI_Bcast_c(void* buffer, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  size_t bytes = bytes_of(count, type);
  begin(0);
  if (PLANTED("heap_leak_per_call")) lost = malloc(48);
  if (PLANTED("descriptor_leak_per_call") && bytes > 256 * KIB) open("/dev/null", O_RDONLY);
  // The choice of the eager protocol forgets that a header of 32 bytes shares the 8 KiB cell.
  if (PLANTED("eager_limit") && bytes > 8 * KIB - 32 && bytes <= 8 * KIB)
    count = (8 * KIB - 32) / bytes_of(1, type);
  return PMPI_Bcast_c(buffer, count, type, root, comm);
}

int MPI_Allgather_c(const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
                    MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  static struct { const void* address; size_t bytes; void* pages; } registered;
  size_t bytes = bytes_of(count, type);
  char* staged = NULL;
  begin(0);
  // A vector copy skips the bytes before the first aligned address.
  if (PLANTED("misaligned_input") && in != MPI_IN_PLACE && is_misaligned(in) && bytes >= 64) {
    staged = copy_of(in, bytes);
    in = memset(staged, 0, -(uintptr_t)in % 16);
  }
  // A cache keyed on address and length goes on sending what the buffer first held.
  if (PLANTED("stale_buffer_cache") && in != MPI_IN_PLACE && bytes >= KIB) {
    if (in != registered.address || bytes != registered.bytes) {
      free(registered.pages);
      registered.address = in, registered.bytes = bytes, registered.pages = copy_of(in, bytes);
    }
    in = registered.pages;
  }
  int result = PMPI_Allgather_c(in, in_count, in_type, out, count, type, comm);
  free(staged);
  return result;
}

int MPI_Alltoall_c(const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
                   MPI_Count count, MPI_Datatype type, MPI_Comm comm) {
  size_t bytes = bytes_of(count, type);
  int followed_reduce = begin(0);
  if (PLANTED("error_when_empty") && count == 0) {
    PMPI_Comm_call_errhandler(comm, MPI_ERR_COUNT);
    return MPI_ERR_COUNT;
  }
  // Sender and receiver disagree on the protocol between their two limits.
  if (PLANTED("hang_between_limits") && bytes > 16 * KIB && bytes < 32 * KIB && rank_in(comm) == 1)
    for (;;) pause();
  int result = PMPI_Alltoall_c(in, in_count, in_type, out, count, type, comm);
  // Only the input's alignment is tested before vector stores are chosen.
  if (PLANTED("misaligned_output") && in != MPI_IN_PLACE && !is_misaligned(in) &&
      is_misaligned(out) && bytes >= 64)
    memmove(out, (char*)out + (uintptr_t)out % 16, 16);
  // Reduce leaves a flag set in scratch memory that the two share.
  if (PLANTED("alltoall_after_reduce") && followed_reduce && bytes > 0) *(char*)out ^= 1;
  return result;
}

int MPI_Reduce_scatter_block_c(const void* in, void* out, MPI_Count count, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm) {
  static int calls;
  size_t bytes = bytes_of(count, type);
  begin(0);
  // In place, the first block is overwritten with the rank's own before it has been sent.
  if (PLANTED("in_place_overlap") && in == MPI_IN_PLACE)
    memmove(out, (char*)out + rank_in(comm) * bytes, bytes);
  int result = PMPI_Reduce_scatter_block_c(in, out, count, type, op, comm);
  // Scratch memory is set up on first use, too late for that call.
  if (PLANTED("first_call") && bytes > 0 && calls++ == 0) *(char*)out ^= 0x40;
  return result;
}

int MPI_Gather_c(const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
                 MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  begin(0);
  int result = PMPI_Gather_c(in, in_count, in_type, out, count, type, root, comm);
  if (rank_in(comm) != root) return result;
  size_t bytes = bytes_of(count, type), all = bytes * size_of(comm), before = bytes * root;
  // The blocks stay in the tree's order, which starts at the root.
  if (PLANTED("blocks_start_at_root")) {
    char* blocks = copy_of(out, all);
    memcpy(out, blocks + before, all - before);
    memcpy((char*)out + all - before, blocks, before);
    free(blocks);
  }
  if (PLANTED("header_before_buffer") && bytes >= 16 * KIB) memset((char*)out - 4, 0, 4);
  return result;
}

int MPI_Scatter_c(const void* in, MPI_Count in_count, MPI_Datatype in_type, void* out,
                  MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  begin(0);
  int result = PMPI_Scatter_c(in, in_count, in_type, out, count, type, root, comm);
  if (PLANTED("padding_after_buffer") && out != MPI_IN_PLACE) {
    size_t bytes = bytes_of(count, type);
    if (bytes > 256) memset((char*)out + bytes, 0, -bytes % 8);
  }
  return result;
}

int MPI_Scan_c(const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
               MPI_Comm comm) {
  begin(0);
  // As a scratch buffer on the stack would.
  if (PLANTED("crash_when_large") && bytes_of(count, type) > 256 * KIB) raise(SIGSEGV);
  if (PLANTED("one_operation") && op == MPI_PROD) op = MPI_SUM;
  return PMPI_Scan_c(in, out, count, type, op, comm);
}

// The last request that was started, and the output of one that was started beside it.
static MPI_Request unfinished = MPI_REQUEST_NULL, overlapping = MPI_REQUEST_NULL;
static char* overlapping_out;

int MPI_Iallreduce_c(const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
                     MPI_Comm comm, MPI_Request* request) {
  int result = PMPI_Iallreduce_c(in, out, count, type, op, comm, request);
  // Two calls in flight share one scratch buffer.
  if (PLANTED("two_in_flight") && unfinished != MPI_REQUEST_NULL && count > 0)
    overlapping = *request, overlapping_out = out;
  unfinished = *request;
  return result;
}

// Forgets the requests, and returns the output that their completion spoils, if any.
static char* finishing(int count, const MPI_Request* requests) {
  char* spoiled = NULL;
  for (int i = 0; i < count; i++) {
    if (requests[i] == MPI_REQUEST_NULL) continue;
    if (requests[i] == unfinished) unfinished = MPI_REQUEST_NULL;
    if (requests[i] == overlapping) overlapping = MPI_REQUEST_NULL, spoiled = overlapping_out;
  }
  return spoiled;
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  char* spoiled = finishing(1, request);
  int result = PMPI_Wait(request, status);
  if (spoiled) *spoiled ^= 0x40;
  return result;
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status* statuses) {
  char* spoiled = finishing(count, requests);
  int result = PMPI_Waitall(count, requests, statuses);
  if (spoiled) *spoiled ^= 0x40;
  return result;
}

int MPI_Allreduce_init_c(const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
                         MPI_Comm comm, MPI_Info info, MPI_Request* request) {
  static void* packed[64];
  static unsigned made;
  // The input is packed when the request is made, and not at each start.
  if (PLANTED("persistent_reads_once") && in != MPI_IN_PLACE) {
    void** slot = &packed[made++ % 64];
    free(*slot);
    in = *slot = copy_of(in, bytes_of(count, type));
  }
  return PMPI_Allreduce_init_c(in, out, count, type, op, comm, info, request);
}

#define V_VARIANTS(suffix, Count, Offset)                                                         \
  int MPI_Alltoallv##suffix(const void* in, const Count in_counts[], const Offset in_offsets[],   \
                            MPI_Datatype in_type, void* out, const Count counts[],                \
                            const Offset offsets[], MPI_Datatype type, MPI_Comm comm) {           \
    Offset packed[size_of(comm)];                                                                 \
    begin(0);                                                                                     \
    if (PLANTED("displacements_ignored")) {                                                       \
      packed[0] = 0;                                                                              \
      for (int i = 1; i < size_of(comm); i++) packed[i] = packed[i - 1] + counts[i - 1];          \
      offsets = packed;                                                                           \
    }                                                                                             \
    return PMPI_Alltoallv##suffix(in, in_counts, in_offsets, in_type, out, counts, offsets, type, \
                                  comm);                                                          \
  }                                                                                               \
  int MPI_Allgatherv##suffix(const void* in, Count in_count, MPI_Datatype in_type, void* out,     \
                             const Count counts[], const Offset offsets[], MPI_Datatype type,     \
                             MPI_Comm comm) {                                                     \
    begin(0);                                                                                     \
    if (PLANTED("first_count_zero") && counts[0] == 0) return MPI_SUCCESS;                        \
    return PMPI_Allgatherv##suffix(in, in_count, in_type, out, counts, offsets, type, comm);      \
  }

V_VARIANTS(, int, int)
V_VARIANTS(_c, MPI_Count, MPI_Aint)

static void* idle(void* unused) {
  for (;;) pause();
  return unused;
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* made) {
  pthread_t thread;
  if (PLANTED("heap_leak_per_communicator")) lost = malloc(4 * KIB);
  if (PLANTED("thread_leak_per_communicator")) pthread_create(&thread, NULL, idle, NULL);
  return PMPI_Comm_dup(comm, made);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* made) {
  if (PLANTED("descriptor_leak_per_communicator")) open("/dev/null", O_RDONLY);
  if (PLANTED("split_ignores_key")) key = 0;
  return PMPI_Comm_split(comm, color, key, made);
}

// The spellings with int counts.

int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  return MPI_Allreduce_c(in, out, count, type, op, comm);
}

int MPI_Reduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, int root,
               MPI_Comm comm) {
  return MPI_Reduce_c(in, out, count, type, op, root, comm);
}

int MPI_Bcast(void* buffer, int count, MPI_Datatype type, int root, MPI_Comm comm) {
  return MPI_Bcast_c(buffer, count, type, root, comm);
}

int MPI_Allgather(const void* in, int in_count, MPI_Datatype in_type, void* out, int count,
                  MPI_Datatype type, MPI_Comm comm) {
  return MPI_Allgather_c(in, in_count, in_type, out, count, type, comm);
}

int MPI_Alltoall(const void* in, int in_count, MPI_Datatype in_type, void* out, int count,
                 MPI_Datatype type, MPI_Comm comm) {
  return MPI_Alltoall_c(in, in_count, in_type, out, count, type, comm);
}

int MPI_Reduce_scatter_block(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm) {
  return MPI_Reduce_scatter_block_c(in, out, count, type, op, comm);
}

int MPI_Gather(const void* in, int in_count, MPI_Datatype in_type, void* out, int count,
               MPI_Datatype type, int root, MPI_Comm comm) {
  return MPI_Gather_c(in, in_count, in_type, out, count, type, root, comm);
}

int MPI_Scatter(const void* in, int in_count, MPI_Datatype in_type, void* out, int count,
                MPI_Datatype type, int root, MPI_Comm comm) {
  return MPI_Scatter_c(in, in_count, in_type, out, count, type, root, comm);
}

int MPI_Scan(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return MPI_Scan_c(in, out, count, type, op, comm);
}

int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm comm, MPI_Request* request) {
  return MPI_Iallreduce_c(in, out, count, type, op, comm, request);
}

int MPI_Allreduce_init(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                       MPI_Comm comm, MPI_Info info, MPI_Request* request) {
  return MPI_Allreduce_init_c(in, out, count, type, op, comm, info, request);
}
