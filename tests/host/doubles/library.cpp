// The least that makes a file look like NCCL (VERSION), MPI (MPI) or neither.
#include <cstdio>
#include <cstdlib>

extern "C" {
#ifdef VERSION
int ncclAllReduce() { return 0; }
int ncclGetVersion(int* code) {
  printf("a banner with no line end");
  fflush(stdout);
  if (VERSION < 0) abort();
  return *code = VERSION, 0;
}
#endif
#ifdef MPI
int MPI_Allreduce() { return 0; }
#endif
}
