// Stands in front of the RCCL double, and makes Slurm's nodes differ as real hosts do.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

static std::string variable(const char* name) { return getenv(name) ? getenv(name) : ""; }
static bool named_in(const char* name) { return variable(name) == variable("SLURMD_NODENAME"); }

extern "C" int ncclAllReduce(void* in, void* out, size_t count, int type, int op, void* comm, void* stream) {
  static auto real = reinterpret_cast<decltype(&ncclAllReduce)>(dlsym(RTLD_NEXT, "ncclAllReduce"));
  if (count >= 1024) {
    bool in_a_pair = variable("SLURM_STEP_NUM_NODES") == "2";
    if (named_in("SLOW_NETWORK") && in_a_pair) usleep(100000);
    count -= named_in("WRONG_VALUES");
  }
  return real(in, out, count, type, op, comm, stream);
}
