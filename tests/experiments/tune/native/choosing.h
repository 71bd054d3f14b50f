// Chooses, logs and asks a tuner plugin as NCCL does. Its own choice is a ring on 2 channels.
// Ring/LL gives wrong values if $LL_IS_WRONG is set, and its table offers a Tree/LL that it refuses.
// With a plugin, it logs no choice if $PLUGIN_HIDES_CHOICES is set.
#pragma once
#include <dlfcn.h>

#include <algorithm>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>

enum { TREE, RING, ALGORITHMS = 7, LL = 0, SIMPLE = 2, PROTOCOLS, ALL_GATHER = 2, ALL_REDUCE = 4, INFO = 3 };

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
static void* tuner_context;
static int world, channels = 2;

static void start(int ranks) {
  world = ranks;
  if (getenv("NCCL_MIN_NCHANNELS")) channels = atoi(getenv("NCCL_MIN_NCHANNELS"));
  LOG("comm 0x1 rank 0 nRanks %d nNodes 1 localRanks %d localRank 0 MNNVL 0", ranks, ranks);
  LOG("%d coll channels, 0 nvls channels, 2 p2p channels, 2 p2p channels per peer", channels);
  LOG("  Algorithm   |          Tree          |          Ring          |");
  LOG("    AllReduce | 1.0/ 0.2 | 1.0/ 0.0 | 1.0/ 0.9 | 1.0/ 0.6 | 1.0/ 0.0 | 1.0/ 1.2 |");
  if (void* plugin = getenv("NCCL_TUNER_PLUGIN") ? dlopen(getenv("NCCL_TUNER_PLUGIN"), RTLD_NOW) : nullptr)
    if ((tuner = static_cast<Tuner*>(dlsym(plugin, "ncclTunerPlugin_v5"))))
      tuner->init(&tuner_context, 0, ranks, 1, note, nullptr, nullptr);
}

struct Choice {
  int algorithm, protocol, channels;
  bool refused() const { return algorithm == TREE && protocol == LL; }
  bool wrong() const { return protocol == LL && getenv("LL_IS_WRONG"); }
};

// `bytes` are those of all ranks together.
static Choice choose(int function, size_t bytes) {
  Choice choice{variable("NCCL_ALGO") == "Tree" ? TREE : RING, variable("NCCL_PROTO") == "LL" ? LL : SIMPLE, channels};
  if (tuner) {
    float costs[ALGORITHMS][PROTOCOLS];
    for (auto& row : costs) row[0] = row[1] = row[2] = -1;
    costs[RING][LL] = costs[RING][SIMPLE] = costs[TREE][SIMPLE] = 1;
    tuner->choose(tuner_context, function, bytes, 1, costs, ALGORITHMS, PROTOCOLS, 0, &choice.channels);
    choice = {costs[TREE][SIMPLE] ? RING : TREE, costs[RING][LL] ? SIMPLE : LL, std::min(choice.channels, channels)};
  }
  if (tuner && getenv("PLUGIN_HIDES_CHOICES")) return choice;
  LOG("%s: %zu Bytes -> Algo %s proto %s channel{Lo..Hi}={0..%d}", function == ALL_GATHER ? "AllGather" : "AllReduce",
      function == ALL_GATHER ? bytes / world : bytes, choice.algorithm == TREE ? "TREE" : "RING",
      choice.protocol == LL ? "LL" : "SIMPLE", choice.channels - 1);
  return choice;
}
