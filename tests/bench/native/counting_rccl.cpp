// Stands in front of the RCCL double: all-reduces floats on one rank, and counts the calls.
#include <cstdlib>
#include <cstring>
#include <fstream>

static struct Count {
  long calls = 0;
  ~Count() {
    if (calls) std::ofstream(getenv("CALLS_FILE")) << calls;
  }
} made;

extern "C" int ncclAllReduce(void* in, void* out, size_t count, int, int, void*, void*) {
  memmove(out, in, count * sizeof(float));
  made.calls++;
  return 0;
}
