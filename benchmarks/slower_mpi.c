// Stands in front of MPICH, and makes each all-reduce take $SLOWDOWN percent longer.
#include <mpi.h>
#include <stdlib.h>

static double share;

__attribute__((constructor)) static void choose(void) { share = atof(getenv("SLOWDOWN")) / 100; }

int MPI_Allreduce_c(const void* in, void* out, MPI_Count count, MPI_Datatype type, MPI_Op op,
                    MPI_Comm comm) {
  double began = PMPI_Wtime();
  int result = PMPI_Allreduce_c(in, out, count, type, op, comm);
  double ended = PMPI_Wtime();
  while (PMPI_Wtime() < ended + share * (ended - began)) continue;
  return result;
}
