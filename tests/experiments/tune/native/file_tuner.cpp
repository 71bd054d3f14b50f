// The tuner plugin of the doubles beside it. NVIDIA's own is tested on a real GPU.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

struct Rule {
  std::string collective, algorithm, protocol;
  size_t least, most;
  int channels;
};
static std::vector<Rule> rules;

using Log = void (*)(int, unsigned long, const char*, int, const char*, ...);
static Log note;

static int init(void**, uint64_t, size_t, size_t, Log log, void*, void*) {
  const char* path = getenv("NCCL_TUNER_CONFIG_FILE");
  std::ifstream file(path);
  for (std::string line; getline(file, line);) {
    std::replace(line.begin(), line.end(), ',', ' ');
    std::istringstream cells(line);
    Rule r;
    if (cells >> r.collective >> r.least >> r.most >> r.algorithm >> r.protocol >> r.channels)
      rules.push_back(r);
  }
  note = log;
  note(3, 0, "", 0, "TUNER/ExamplePlugin: Loaded %zu tuning configurations from %s", rules.size(), path);
  return 0;
}

static int choose(void*, int function, size_t bytes, int, float (*costs)[3], int, int, int, int* channels) {
  *channels = 1;
  for (const Rule& r : rules)
    if (r.collective == (function == 4 ? "allreduce" : "allgather") && r.least <= bytes && bytes <= r.most) {
      costs[r.algorithm == "ring"][r.protocol == "simple" ? 2 : 0] = 0;
      *channels = r.channels;
      note(3, 0, "", 0, "TUNER/ExamplePlugin: Applied config for collType=%s", r.collective.c_str());
      break;
    }
  return 0;
}

struct Tuner { const char* name; decltype(&init) start; decltype(&choose) pick; };
Tuner ncclTunerPlugin_v5{"file", init, choose};
