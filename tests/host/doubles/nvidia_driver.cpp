// Stands in for libnvidia-ml.so.1 and libcuda.so.1. FAKE_GPUS has a letter for each card:
// h an H100, t a T4 (slower), m an A100 with two MIG instances, l a lost card, p a denied one,
// r one that has a handle but needs a reset.
// Card N is on bus N. FAKE_NVLINKS has a word for each card, with a letter for each of its links:
// s leads to a switch, v to something out of sight, a digit to that card, and - is down.
// FAKE_FABRIC is each card's state in the fabric, and FAKE_FABRIC_STATUS the error of joining it.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <string>

namespace {
enum { kNotSupported = 3, kNoPermission = 4, kNotFound = 6, kLost = 15, kResetRequired = 16 };

// A handle is 1 + the card's index, plus 256 times the MIG instance's number.
std::string cards() { return getenv("FAKE_GPUS") ? getenv("FAKE_GPUS") : ""; }
int index_of(intptr_t handle) { return handle % 256 - 1; }
char kind(intptr_t handle) { return cards()[index_of(handle)]; }
int status(const char* variable) { return getenv(variable) ? atoi(getenv(variable)) : 0; }

char link(intptr_t handle, unsigned number) {
  std::istringstream words(getenv("FAKE_NVLINKS") ? getenv("FAKE_NVLINKS") : "");
  std::string word;
  for (int card = 0; card <= index_of(handle); ++card) word.clear(), words >> word;
  return number < word.size() ? word[number] : 0;
}

struct PciInfo {
  char legacy_id[16];
  unsigned domain, bus, device;
};
struct FabricInfo {
  char cluster[16];
  unsigned status, clique;
  unsigned char state;
};
}  // namespace

extern "C" {
int nvmlInitWithFlags(unsigned) { return status("FAKE_NVML_STATUS"); }
int nvmlShutdown() { return 0; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = cards().size(), 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t* handle) {
  *handle = index + 1;
  return kind(*handle) == 'l' ? kLost : kind(*handle) == 'p' ? kNoPermission : 0;
}
int nvmlDeviceGetUUID(intptr_t handle, char* text, unsigned size) {
  snprintf(text, size, "%s-a%x00000%x-0000-0000-0000-000000000000", handle > 255 ? "MIG" : "GPU",
           index_of(handle), int(handle / 256));
  return 0;
}
int nvmlDeviceGetName(intptr_t handle, char* text, unsigned size) {
  snprintf(text, size, "%s", kind(handle) == 'h' ? "H100" : kind(handle) == 't' ? "T4" : "A100");
  return 0;
}
int nvmlDeviceGetCudaComputeCapability(intptr_t handle, int* major, int* minor) {
  *major = kind(handle) == 'h' ? 9 : kind(handle) == 't' ? 7 : 8;
  *minor = kind(handle) == 't' ? 5 : 0;
  return 0;
}
int nvmlDeviceGetMemoryInfo(intptr_t handle, unsigned long long* total) {
  *total = (handle > 255 ? 20ull : 80ull) << 30;
  return kind(handle) == 't' ? kNotSupported : kind(handle) == 'r' ? kResetRequired : 0;
}
int nvmlDeviceGetMigMode(intptr_t handle, unsigned* current, unsigned* pending) {
  *current = *pending = kind(handle) == 'm';
  return kind(handle) == 't' ? kNotSupported : 0;
}
int nvmlDeviceGetMaxMigDeviceCount(intptr_t, unsigned* count) { return *count = 7, 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t card, unsigned slot, intptr_t* handle) {
  *handle = card + 256 * (slot + 1);
  return slot < 2 ? 0 : kNotFound;
}
int nvmlDeviceGetPciInfo_v3(intptr_t handle, PciInfo* pci) { return pci->bus = index_of(handle), 0; }
int nvmlDeviceGetNvLinkState(intptr_t handle, unsigned number, unsigned* active) {
  *active = link(handle, number) != '-';
  return link(handle, number) ? 0 : kNotSupported;
}
int nvmlDeviceGetNvLinkRemoteDeviceType(intptr_t handle, unsigned number, unsigned* type) {
  *type = link(handle, number) == 's' ? 2 : 0;
  return link(handle, number) == 'v' ? kNotSupported : 0;
}
int nvmlDeviceGetNvLinkRemotePciInfo_v2(intptr_t handle, unsigned number, PciInfo* pci) {
  return pci->bus = link(handle, number) == 'v' ? 0xff : link(handle, number) - '0', 0;
}
int nvmlDeviceGetGpuFabricInfo(intptr_t, FabricInfo* fabric) {
  fabric->state = status("FAKE_FABRIC");
  fabric->status = status("FAKE_FABRIC_STATUS");
  return 0;
}

int cuInit(unsigned) { return status("FAKE_CUDA_STATUS"); }
int cuDriverGetVersion(int* version) { return *version = 12080, 0; }
int cuDeviceGetCount(int* count) { return *count = cards().size(), 0; }
int cuDeviceGet(int* device, int ordinal) {
  for (char wanted : {'h', 't'})
    for (*device = 0; *device < int(cards().size()); ++*device)
      if (cards()[*device] == wanted && ordinal-- == 0) return 0;
  return 101;
}
int cuDeviceGetUuid(unsigned char* uuid, int device) {
  memset(uuid, 0, 16);
  uuid[0] = 0xa0 + device;
  return 0;
}
}
