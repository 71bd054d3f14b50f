/* A ring all-reduce that takes the place of MPI's own, through the profiling interface. */
#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

/* An MPI keeps its collectives' messages apart from the program's. This toy only reserves a tag. */
enum { RING_TAG = 32767 };

/* Where chunk `index` starts, when `count` elements are dealt into `ranks` chunks. */
int ring_chunk_start(int count, int ranks, int index) {
  return (int)((long long)count * index / ranks);
}

static int fail(MPI_Comm comm, int error) {
  PMPI_Comm_call_errhandler(comm, error);
  return error;
}

/* For predefined types and commutative operations. */
int MPI_Allreduce(const void *input, void *output, int count, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm) {
  int rank, ranks, commutes, error = MPI_SUCCESS;
  MPI_Aint lower, width;
  PMPI_Comm_rank(comm, &rank);
  PMPI_Comm_size(comm, &ranks);
  PMPI_Type_get_extent(type, &lower, &width);
  PMPI_Op_commutative(op, &commutes);
  if (!commutes) return fail(comm, MPI_ERR_OP);
  if (count == 0) return MPI_SUCCESS;

  char *data = output, *incoming = malloc((count / ranks + 1) * width);
  if (!incoming) return fail(comm, MPI_ERR_NO_MEM);
  if (input != MPI_IN_PLACE) memcpy(data, input, count * width);

  /* Each chunk goes round twice: first to be reduced, then to be handed out. */
  int next = (rank + 1) % ranks, previous = (rank + ranks - 1) % ranks;
  for (int step = 0; step < 2 * (ranks - 1) && !error; step++) {
    int reducing = step < ranks - 1;
    int out = (rank + 2 * ranks - step) % ranks, in = (out + ranks - 1) % ranks;
    int out_start = ring_chunk_start(count, ranks, out);
    int out_count = ring_chunk_start(count, ranks, out + 1) - out_start;
    int in_start = ring_chunk_start(count, ranks, in);
    int in_count = ring_chunk_start(count, ranks, in + 1) - in_start;
    char *chunk = data + in_start * width;

    error = PMPI_Sendrecv(data + out_start * width, out_count, type, next, RING_TAG,
                          reducing ? incoming : chunk, in_count, type, previous, RING_TAG, comm,
                          MPI_STATUS_IGNORE);
    if (reducing && !error) error = PMPI_Reduce_local(incoming, chunk, in_count, type, op);
  }
  free(incoming);
  return error;
}

#if MPI_VERSION >= 4
/* mpi4py calls this form where MPI has it. */
int MPI_Allreduce_c(const void *input, void *output, MPI_Count count, MPI_Datatype type, MPI_Op op,
                    MPI_Comm comm) {
  if (count > INT_MAX) return fail(comm, MPI_ERR_COUNT);
  return MPI_Allreduce(input, output, (int)count, type, op, comm);
}
#endif
