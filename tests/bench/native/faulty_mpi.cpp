// Stands in front of MPICH, through its profiling interface.
#include <mpi.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "fault.h"

static int traceable = prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // so that gdb needs no root

extern "C" int MPI_Allreduce_c(const void* in, void* out, MPI_Count count, MPI_Datatype type,
                               MPI_Op op, MPI_Comm comm) {
  int rank, ranks;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &ranks);
  int level;
  MPI_Query_thread(&level);
  if (level == MPI_THREAD_MULTIPLE && fault() == "refuses_threads") return MPI_SUCCESS;
  std::string now = fault(count);
  maybe_fall(rank, now);
  if (static int calls; now == "late_crash" && ++calls > 60) maybe_fall(rank, "crash");
  if (static int calls; now == "tires" && ++calls > 8) return MPI_SUCCESS;
  if (now == "untouched" || skips_this_call(count, now)) return MPI_SUCCESS;
  if (now == "dropped_tail") count--;
  if (now == "overrun") count++;
  std::vector<float> nothing(now == "missing_share" && rank == ranks - 1 ? count : 0);
  int result = PMPI_Allreduce_c(nothing.empty() ? in : nothing.data(), out, count, type, op, comm);
  float* values = static_cast<float*>(out);
  if (now == "swapped_blocks") std::swap_ranges(values, values + count / 2, values + count / 2);
  if (now == "lingers" && rank == 1) usleep(50000);
  if (now == "underrun") values[-1] = 0;
  if (now == "changed_input" && in != MPI_IN_PLACE) const_cast<float*>(static_cast<const float*>(in))[5] = 0;
  if (now == "whole_numbers") std::transform(values, values + count, values, truncf);
  return result;
}
