// Stands in front of MPICH. FAULTS lists what it does wrong.
#include <fcntl.h>
#include <mpi.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <random>
#include <utility>

void* volatile lost;
static bool is_corrupt;

static bool has(const char* fault) {
  static const char* faults = getenv("FAULTS");
  return faults && strstr(faults, fault);
}

static int all_reduce(const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
                      MPI_Comm comm) {
  int rank, ranks, size;
  PMPI_Comm_rank(comm, &rank);
  PMPI_Comm_size(comm, &ranks);
  PMPI_Type_size(type, &size);
  bool large = count >= 100, in_place = in == MPI_IN_PLACE;
  if (has("crash") && large && rank == 1) raise(SIGSEGV);
  while (has("hang") && large && rank == 1) pause();
  if (has("pair") && count == 2) raise(SIGSEGV);
  is_corrupt |= has("corrupt") && !mknod("corrupt", S_IFREG | 0600, 0);  // in the first launch
  if (has("error") && large) return MPI_ERR_INTERN;
  if (has("heap")) lost = malloc(1000);
  if (has("descriptor")) open("/dev/null", O_RDONLY);
  if (has("tail") && large && !in_place) count--;
  if (has("lonely") && ranks == 1) return MPI_SUCCESS;
  static MPI_Op last_op;
  static MPI_Datatype last_type;
  if (std::exchange(last_type, type) == type && has("stale") && last_op == MPI_MAX && op == MPI_SUM)
    op = MPI_MAX, last_op = MPI_SUM;
  else last_op = op;
  int result = PMPI_Allreduce_c(in, out, count, type, op, comm);
  if (has("dawdle") && rank == 1) usleep(30000);
  char* bytes = static_cast<char*>(out);
  if (has("overrun") && count) bytes[count * size] = 0;
  if (has("input") && count && !in_place && rank == 1) *(char*)in ^= 1;
  if (has("misaligned") && count && uintptr_t(out) % 16) *bytes ^= 1;
  if (has("after_broadcast") && count && !access("broadcast", F_OK)) *bytes ^= 1;
  static std::minstd_rand dice;
  if (has("sometimes") && count && dice() % 10 == 0) *bytes ^= 1;
  return result;
}

static int broadcast(void* data, MPI_Count count, MPI_Datatype type, int root, MPI_Comm comm) {
  int result = PMPI_Bcast_c(data, count, type, has("root") ? 0 : root, comm);
  // The file outlasts a launch.
  bool is_first = (has("once") || has("after_broadcast")) && !mknod("broadcast", S_IFREG | 0600, 0);
  if (has("once") && is_first) *static_cast<char*>(data) ^= 1;
  return result;
}

extern "C" {
int MPI_Allreduce(const void* in, void* out, int n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return all_reduce(in, out, n, type, op, comm);
}
int MPI_Allreduce_c(const void* in, void* out, MPI_Count n, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  return all_reduce(in, out, n, type, op, comm);
}
int MPI_Bcast(void* data, int n, MPI_Datatype type, int root, MPI_Comm comm) {
  return broadcast(data, n, type, root, comm);
}
int MPI_Bcast_c(void* data, MPI_Count n, MPI_Datatype type, int root, MPI_Comm comm) {
  return broadcast(data, n, type, root, comm);
}
int MPI_Barrier(MPI_Comm comm) { return has("barrier") ? MPI_SUCCESS : PMPI_Barrier(comm); }
int MPI_Comm_free(MPI_Comm* comm) {
  if (has("communicator")) lost = malloc(50000);
  return PMPI_Comm_free(comm);
}
int MPI_Finalize() {
  if (has("shutdown") || is_corrupt) raise(SIGABRT);
  return PMPI_Finalize();
}
}
