// Prints which copy serves its all-reduce: the linked one, or the one at PATH or argv[1].
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

#ifdef LINKED
extern "C" int ncclAllReduce();
extern "C" int all_reduce() { return ncclAllReduce(); }
int main() {
  printf("served by %d\n", all_reduce());
#ifdef LINGER
  usleep(LINGER);
#endif
}
#elif defined(STUB)
extern "C" __attribute__((visibility("hidden"))) int ncclAllReduce() {
  return reinterpret_cast<int (*)()>(dlsym(dlopen("libnccl.so.2", RTLD_NOW), "ncclAllReduce"))();
}
int main() { printf("served by %d\n", ncclAllReduce()); }
#else
#ifndef PATH
#define PATH argv[1]
#endif
int main(int, char** argv) {
  auto call = reinterpret_cast<int (*)()>(dlsym(dlopen(PATH, RTLD_NOW), "ncclAllReduce"));
  printf("served by %d\n", call());
}
#endif
