// RCCL without its kernels. Like the HIP runtime, it opens every archive that it finds and keeps them
// open. Its all-reduce returns the number that stands in the first kernel of RCCL among them.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

static std::vector<std::string> listed(const char* variable) {
  std::vector<std::string> paths;
  std::istringstream list(getenv(variable) ? getenv(variable) : "");
  for (std::string path; getline(list, path, ':');) paths.push_back(path);
  return paths;
}

static std::filesystem::path own_file() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; getline(maps, line);) {
    uintptr_t low, high, here = reinterpret_cast<uintptr_t>(&own_file);
    sscanf(line.c_str(), "%lx-%lx", &low, &high);
    if (low <= here && here < high) return line.substr(line.find('/'));
  }
  abort();
}

extern "C" int ncclGetVersion(int* version) { *version = 22707; return 0; }

extern "C" int ncclAllReduce() {
  auto paths = listed("ROCM_KPACK_PATH");
  if (paths.empty()) {
    paths = listed("ROCM_KPACK_PATH_PREFIX");
    paths.push_back(own_file().parent_path() / "../.kpack/rccl_lib_gfx942.kpack");
  }
  std::vector<FILE*> archives;
  for (const auto& path : paths) archives.push_back(fopen(path.c_str(), "rb"));
  for (FILE* archive : archives) {
    int kernel;
    if (archive && !fseek(archive, 64, SEEK_SET) && fscanf(archive, "rccl %d", &kernel) == 1)
      return kernel;
  }
  exit(1);
}
