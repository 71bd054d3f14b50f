// Functions for a list of calls to call.
#include <algorithm>
#include <cstdint>

extern "C" {
// Fails if its caller left the stack misaligned.
int keep(long* kept, long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
         long k) {
  long all[] = {a, b, c, d, e, f, g, h, i, j, k};
  std::copy(all, all + 11, kept);
  return reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) % 16;
}

int count(int* calls, int status) { return ++*calls, status; }

int count_down(int* left, int busy) { return (*left)-- > 0 ? busy : 0; }
}
