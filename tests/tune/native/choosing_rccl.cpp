// Stands in front of the RCCL double, and chooses, logs and asks a tuner plugin as NCCL does.
// Its own choice is a ring on 2 channels, though from 64 KiB up a tree on 4 is far faster.
// All-gather hangs if $GATHER_HANGS is set.
// Ring/LL gives wrong values if $LL_IS_WRONG is set, and its table offers a Tree/LL that it refuses.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>

#define NEXT(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

enum { TREE, RING, ALGORITHMS = 7, LL = 0, SIMPLE = 2, PROTOCOLS, ALL_GATHER = 2, ALL_REDUCE = 4 };
enum { INFO = 3, INVALID_USAGE = 5 };

static std::string variable(const char* name) { return getenv(name) ? getenv(name) : ""; }

static void note(int level, unsigned long, const char*, int, const char* format, ...) {
  if (level > INFO || variable("NCCL_DEBUG") != "INFO") return;
  static FILE* file = fopen(variable("NCCL_DEBUG_FILE").c_str(), "a");
  va_list arguments;
  va_start(arguments, format);
  fprintf(file, "host:1:1 [0] NCCL INFO "), vfprintf(file, format, arguments), fputc('\n', file);
  va_end(arguments);
  fflush(file);
}
#define LOG(...) note(INFO, 0, "", 0, __VA_ARGS__)

static struct Tuner {
  const char* name;
  int (*init)(void**, uint64_t, size_t, size_t, decltype(&note), void*, void*);
  int (*choose)(void*, int, size_t, int, void*, int, int, int, int*);
}* tuner;
static void *tuner_context, *first_rank;
static int world, channels = 2;
static const char* last_error = "";

struct Choice { int algorithm, protocol, channels; };

static Choice choose(int function, const char* name, size_t bytes, size_t logged_bytes, void* comm) {
  Choice choice{variable("NCCL_ALGO") == "Tree" ? TREE : RING, variable("NCCL_PROTO") == "LL" ? LL : SIMPLE, channels};
  if (tuner) {
    float costs[ALGORITHMS][PROTOCOLS];
    for (auto& row : costs) row[0] = row[1] = row[2] = -1;
    costs[RING][LL] = costs[RING][SIMPLE] = costs[TREE][SIMPLE] = 1;
    tuner->choose(tuner_context, function, bytes, 1, costs, ALGORITHMS, PROTOCOLS, 0, &choice.channels);
    choice = {costs[TREE][SIMPLE] ? RING : TREE, costs[RING][LL] ? SIMPLE : LL, std::min(choice.channels, channels)};
  }
  if (comm == first_rank)
    LOG("%s: %zu Bytes -> Algo %s proto %s channel{Lo..Hi}={0..%d}", name, logged_bytes,
        choice.algorithm == TREE ? "TREE" : "RING", choice.protocol == LL ? "LL" : "SIMPLE", choice.channels - 1);
  return choice;
}

extern "C" {
struct UniqueId { char internal[128]; };

const char* ncclGetLastError(void*) { return last_error; }

int ncclCommInitRank(void** comm, int ranks, UniqueId id, int rank) {
  int result = NEXT(ncclCommInitRank)(comm, ranks, id, rank);
  if (rank) return result;
  first_rank = *comm, world = ranks;
  if (getenv("NCCL_MIN_NCHANNELS")) channels = atoi(getenv("NCCL_MIN_NCHANNELS"));
  LOG("comm 0x1 rank 0 nRanks %d nNodes 1 localRanks %d localRank 0 MNNVL 0", ranks, ranks);
  LOG("%d coll channels, 0 nvls channels, 2 p2p channels, 2 p2p channels per peer", channels);
  LOG("  Algorithm   |          Tree          |          Ring          |");
  LOG("    AllReduce | 1.0/ 0.2 | 1.0/ 0.0 | 1.0/ 0.9 | 1.0/ 0.6 | 1.0/ 0.0 | 1.0/ 1.2 |");
  if (void* plugin = getenv("NCCL_TUNER_PLUGIN") ? dlopen(getenv("NCCL_TUNER_PLUGIN"), RTLD_NOW) : nullptr)
    if ((tuner = static_cast<Tuner*>(dlsym(plugin, "ncclTunerPlugin_v5"))))
      tuner->init(&tuner_context, 0, ranks, 1, note, nullptr, nullptr);
  return result;
}

int ncclAllGather(void* in, void* out, size_t count, int type, void* comm, void* stream) {
  if (getenv("GATHER_HANGS")) sleep(1000);
  choose(ALL_GATHER, "AllGather", 4 * count * world, 4 * count, comm);
  return NEXT(ncclAllGather)(in, out, count, type, comm, stream);
}

int ncclAllReduce(void* in, void* out, size_t count, int type, int op, void* comm, void* stream) {
  auto [algorithm, protocol, used] = choose(ALL_REDUCE, "AllReduce", 4 * count, 4 * count, comm);
  if (algorithm == TREE && protocol == LL)
    return last_error = "No algorithm/protocol available for function AllReduce", INVALID_USAGE;
  bool usual = algorithm == RING && protocol == SIMPLE && used == 2;
  int milliseconds = algorithm == TREE && count >= 16384 ? (used == 4 ? 2 : 5) : usual ? 20 : 40;
  if (comm == first_rank && variable("NCCL_DEBUG") != "INFO") usleep(1000 * milliseconds);
  count -= protocol == LL && count >= 1024 && getenv("LL_IS_WRONG");
  return NEXT(ncclAllReduce)(in, out, count, type, op, comm, stream);
}
}
