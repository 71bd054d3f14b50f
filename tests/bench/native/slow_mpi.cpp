// Stands in front of MPICH, and makes all-reduces of 4 KiB and more take far longer.
#include <mpi.h>
#include <unistd.h>

extern "C" int MPI_Allreduce_c(const void* in, void* out, MPI_Count count, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm) {
  if (count >= 1024) usleep(100000);
  return PMPI_Allreduce_c(in, out, count, type, op, comm);
}
