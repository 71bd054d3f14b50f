// A library with NCCL's names. Its all-reduce says which copy it is.
extern "C" {
int ncclGetVersion(int* version) { *version = VERSION; return 0; }
int ncclAllReduce() {
  int version;
  ncclGetVersion(&version);  // a library's calls to itself go through the loader too
  return VERSION;
}
const char* ncclWarningFormat() { return "[%d] %s:%d NCCL WARN %s\n"; }
#ifdef CONSTRUCTOR
static int at_start = ncclAllReduce();
#endif
#ifdef NEWER
int ncclCommShrink() { return 0; }
#endif
}
