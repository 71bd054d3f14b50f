// Stands in front of MPICH. The third all-reduce of 4 KiB, which is the first that is timed, makes
// the file `waiting`, and goes on when there is a file `go`.
#include <mpi.h>
#include <unistd.h>

#include <fstream>

extern "C" int MPI_Allreduce_c(const void* in, void* out, MPI_Count count, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm) {
  static int calls;
  if (count >= 1024 && ++calls == 3) {
    std::ofstream("waiting");
    while (access("go", F_OK)) usleep(20000);
  }
  return PMPI_Allreduce_c(in, out, count, type, op, comm);
}
