// HIP on host memory. DOUBLE_GPUS and DOUBLE_FREE_BYTES describe the machine, and each run of
// DOUBLE_PARTITIONS of its GPUs is one card, with one bus id.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "stream.h"

using Work = std::function<void()>;

struct ihipGraph { std::vector<Work> nodes; };
struct hipGraphExec { std::vector<Work> nodes; };
struct ihipStream_t {
  std::mutex mutex;
  std::condition_variable changed, drained;
  std::deque<Work> queue;
  ihipGraph* capture = nullptr;
  int device = current_device();

  void drain() {
    for (std::unique_lock lock(mutex);; queue.pop_front()) {
      if (queue.empty()) drained.notify_all();
      changed.wait(lock, [&] { return !queue.empty(); });
      Work work = queue.front();
      lock.unlock();
      work();
      lock.lock();
    }
  }
};

struct Allocation { size_t size; int device; };

static const int HOST = -1;
static thread_local int device = 0;
static std::mutex memory_mutex;
static std::map<const char*, Allocation, std::greater<>> allocations;

static size_t setting(const char* name, size_t otherwise) {
  return getenv(name) ? strtoull(getenv(name), nullptr, 10) : otherwise;
}

// The machine's GPUs that this process sees.
static std::vector<int> visible() {
  std::vector<int> gpus;
  const char* listed = getenv("ROCR_VISIBLE_DEVICES");
  for (size_t gpu = 0; gpu < setting("DOUBLE_GPUS", 4); gpu++)
    if (!listed || (std::string(",") + listed + ",").find("," + std::to_string(gpu) + ",") != std::string::npos)
      gpus.push_back(gpu);
  return gpus;
}

int gpu_of(int device) { return visible().at(device); }
int current_device() { return device; }
int device_of(hipStream_t stream) { return stream->device; }
bool is_capturing(hipStream_t stream) { return stream->capture; }

bool is_on_device(const void* start, size_t size, int device) {
  std::lock_guard lock(memory_mutex);
  auto found = allocations.lower_bound((const char*)start);
  return found != allocations.end() && found->second.device == device &&
         (const char*)start + size <= found->first + found->second.size;
}

static size_t total_bytes() { return setting("DOUBLE_FREE_BYTES", 8ull << 30); }

static size_t free_bytes() {
  std::lock_guard lock(memory_mutex);
  size_t left = total_bytes();
  for (auto& [start, allocation] : allocations) left -= allocation.device == device ? allocation.size : 0;
  return left;
}

// Mapped, so that GPU memory is no part of the heap, and work on freed memory crashes.
static hipError_t allocate(void** memory, size_t size, int owner) {
  if (owner != HOST && size > free_bytes()) return hipErrorOutOfMemory;
  *memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (*memory == MAP_FAILED) return hipErrorOutOfMemory;
  std::lock_guard lock(memory_mutex);
  allocations[(char*)*memory] = {size, owner};
  return hipSuccess;
}

static hipError_t release(void* memory, bool on_host) {
  std::lock_guard lock(memory_mutex);
  auto found = allocations.find((char*)memory);
  if (found == allocations.end() || (found->second.device == HOST) != on_host) return hipErrorInvalidValue;
  munmap(memory, found->second.size);
  allocations.erase(found);
  return hipSuccess;
}

void enqueue(hipStream_t stream, Work work) {
  std::lock_guard lock(stream->mutex);
  if (stream->capture) return stream->capture->nodes.push_back(work);
  stream->queue.push_back(work);
  stream->changed.notify_one();
}

static hipError_t copy(void* target, const void* source, size_t size, hipStream_t stream, const void* on_gpu) {
  if (!is_on_device(on_gpu, size, stream->device)) return hipErrorInvalidValue;
  enqueue(stream, [=] { memcpy(target, source, size); });
  return hipSuccess;
}

// ROCm 7 made the source of an upload const.
#if defined(REAL_HIP) && HIP_VERSION_MAJOR < 7
using UploadSource = void*;
#else
using UploadSource = const void*;
#endif

extern "C" {
// DOUBLE_EXCLUSIVE names a file whose lock stands for a GPU that takes one process at a time.
hipError_t hipInit(unsigned) {
  const char* lock = getenv("DOUBLE_EXCLUSIVE");
  bool is_taken = lock && flock(open(lock, O_CREAT | O_RDWR, 0600), LOCK_EX | LOCK_NB);
  return is_taken ? hipErrorInvalidValue : hipSuccess;
}
const char* hipGetErrorString(hipError_t error) {
  return error == hipErrorOutOfMemory ? "out of memory" : "invalid argument";
}
hipError_t hipGetDeviceCount(int* count) { return *count = visible().size(), hipSuccess; }
hipError_t hipDeviceGet(hipDevice_t* handle, int ordinal) { return *handle = ordinal, hipSuccess; }
hipError_t hipSetDevice(int ordinal) {
  static const size_t count = visible().size();
  if (size_t(ordinal) >= count) return hipErrorInvalidValue;
  return device = ordinal, hipSuccess;
}
hipError_t hipDeviceGetName(char* name, int size, hipDevice_t) {
  return snprintf(name, size, "Host Memory GPU"), hipSuccess;
}
hipError_t hipDeviceGetPCIBusId(char* id, int size, int ordinal) {
  return snprintf(id, size, "0000:%02zx:00.0", gpu_of(ordinal) / setting("DOUBLE_PARTITIONS", 1)), hipSuccess;
}
hipError_t hipDeviceGetUuid(hipUUID* uuid, hipDevice_t handle) {
  return *uuid = {}, uuid->bytes[15] = gpu_of(handle), hipSuccess;
}
hipError_t hipMemGetInfo(size_t* free, size_t* total) {
  static size_t taken_by_others = 0;  // at each look, as if another program were starting
  taken_by_others += setting("DOUBLE_OTHERS_TAKE", 0);
  static int looks = 0;  // at every other one, a page has yet to be given back
  size_t late = ++looks % 2 ? setting("DOUBLE_FREED_LATE", 0) : 0;
  return *free = free_bytes() - taken_by_others - late, *total = total_bytes(), hipSuccess;
}
hipError_t hipMalloc(void** memory, size_t size) { return allocate(memory, size, device); }
hipError_t hipHostMalloc(void** memory, size_t size, unsigned) { return allocate(memory, size, HOST); }
hipError_t hipFree(void* memory) { return release(memory, false); }
hipError_t hipHostFree(void* memory) { return release(memory, true); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t target, UploadSource source, size_t size, hipStream_t stream) {
  return copy(target, source, size, stream, target);
}
hipError_t hipMemcpyDtoHAsync(void* target, hipDeviceptr_t source, size_t size, hipStream_t stream) {
  return copy(target, source, size, stream, source);
}
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t target, hipDeviceptr_t source, size_t size, hipStream_t stream) {
  return copy(target, source, size, stream, target);
}
hipError_t hipMemcpyAsync(void* target, const void* source, size_t size, hipMemcpyKind kind, hipStream_t stream) {
  return copy(target, source, size, stream, kind == hipMemcpyHostToDevice ? target : source);
}
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) {
  std::thread(&ihipStream_t::drain, *stream = new ihipStream_t).detach();
  return hipSuccess;
}
hipError_t hipStreamQuery(hipStream_t stream) {
  std::unique_lock lock(stream->mutex);
  if (stream->capture) return hipErrorInvalidValue;
  // This GPU runs on the CPUs, which a caller that polls must leave to it.
  auto idle = [&] { return stream->queue.empty(); };
  static const std::chrono::microseconds patience(setting("DOUBLE_POLL_US", 1000));
  return stream->drained.wait_for(lock, patience, idle) ? hipSuccess : hipErrorNotReady;
}
hipError_t hipStreamSynchronize(hipStream_t stream) {
  hipError_t state;
  while ((state = hipStreamQuery(stream)) == hipErrorNotReady) continue;
  return state;
}
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode mode) {
  if (mode != hipStreamCaptureModeThreadLocal) return hipErrorInvalidValue;
  return stream->capture = new ihipGraph, hipSuccess;
}
hipError_t hipStreamEndCapture(hipStream_t stream, hipGraph_t* graph) {
  return *graph = stream->capture, stream->capture = nullptr, hipSuccess;
}
hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* instance, hipGraph_t graph, unsigned long long) {
  return *instance = new hipGraphExec{graph->nodes}, hipSuccess;
}
hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  if (getenv("DOUBLE_SKIPS_GRAPHS")) return hipSuccess;
  for (const Work& work : instance->nodes) enqueue(stream, work);
  return hipSuccess;
}
hipError_t hipGraphExecDestroy(hipGraphExec_t instance) { return delete instance, hipSuccess; }
hipError_t hipGraphDestroy(hipGraph_t graph) { return delete graph, hipSuccess; }
}
