/* The plain loop that the MPI engine is held against: allreduce_loop FIRST LAST ITERS CYCLES */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank, ranks, iters = atoi(argv[3]), cycles = atoi(argv[4]);
  size_t first = atol(argv[1]), last = atol(argv[2]);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  float *input = aligned_alloc(4096, last), *output = aligned_alloc(4096, last);
  for (size_t i = 0; i < last / sizeof(float); i++) input[i] = output[i] = rank + i % 7;

  for (int cycle = 0; cycle < cycles; cycle++)
    for (size_t size = first; size <= last; size *= 4)
      for (int in_place = 0; in_place < 2; in_place++) {
        void* source = in_place ? MPI_IN_PLACE : input;
        int count = size / sizeof(float);
        MPI_Allreduce(source, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        MPI_Barrier(MPI_COMM_WORLD);
        double began = MPI_Wtime();
        for (int i = 0; i < iters; i++)
          MPI_Allreduce(source, output, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        double mean = (MPI_Wtime() - began) / iters / ranks * 1e6;
        MPI_Allreduce(MPI_IN_PLACE, &mean, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) printf("%zu %s %f\n", size, in_place ? "in_place" : "out_of_place", mean);
      }
  return MPI_Finalize();
}
