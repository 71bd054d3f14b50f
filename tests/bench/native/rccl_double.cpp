// RCCL on host memory, which refuses or hangs wherever NCCL's manual says that the real one may.
// Older releases lack what WITHOUT_ROOTED and WITHOUT_OPTIONAL leave out.
#include <algorithm>
#include <atomic>
#include <fstream>
#include <utility>

#include "communicator.h"
#include "stream.h"

static const int EVERYONE = -1, NO_OP = -1;

// Every call: each sender gives each receiver a block, which it keeps or reduces.
struct Exchange {
  int sender = EVERYONE, receiver = EVERYONE;
  bool splits_input = false;
  int op = NO_OP;
  enum { COLLECTIVE, SEND, RECEIVE } kind = COLLECTIVE;
  const char* input;
  char* output;
  size_t block;
  ncclDataType_t type;
  ncclComm_t comm;
  bool premultiplies = false;
  uint64_t factor;

  static bool is(int role, int rank) { return role == EVERYONE || role == rank; }
  bool sends() const { return kind != RECEIVE && is(sender, comm->rank); }
  bool receives() const { return kind != SEND && is(receiver, comm->rank); }
  bool splits_output() const { return sender == EVERYONE && op == NO_OP; }
  Mail& mail() const { return kind == COLLECTIVE ? comm->of_collectives : comm->of_pairs; }
  int label() const { return type | splits_input << 4 | (op + 1) << 5 | (sender + 1) << 8 | (receiver + 1) << 20; }

  // Buffers must be on the communicator's GPU, and either apart or exactly in place.
  bool has_valid_buffers() const {
    size_t in = sends() ? block * (splits_input ? comm->ranks : 1) : 0;
    size_t out = receives() ? block * (splits_output() ? comm->ranks : 1) : 0, own = comm->rank * block;
    if ((in && !is_on_device(input, in, comm->device)) || (out && !is_on_device(output, out, comm->device))) return false;
    if (!in || !out || input + in <= output || output + out <= input) return true;
    if (splits_input && splits_output()) return true;  // nccl-tests times this, though the result is undefined
    return input + (splits_input ? own : 0) == output + (splits_output() ? own : 0);
  }

  void send(std::vector<std::string>& unread) const {
    for (int peer = 0; sends() && peer < comm->ranks; peer++) {
      if (!is(receiver, peer)) continue;
      const char* start = input + (splits_input ? peer * block : 0);
      Bytes share(start, start + block);
      if (premultiplies) with_arithmetic(type, [&](auto in_type) { in_type.scale(share, &factor); });
      std::string file = mail().send(comm->rank, peer, label(), share);
      if (kind == SEND) unread.push_back(file);
    }
  }

  void receive() const {
    if (!receives()) return;
    std::vector<Bytes> blocks;
    for (int peer = 0; peer < comm->ranks; peer++)
      if (is(sender, peer)) blocks.push_back(mail().receive(comm->rank, peer, label(), block));
    if (op != NO_OP) return with_arithmetic(type, [&](auto in_type) { in_type.fold(blocks, output, ncclRedOp_t(op)); });
    for (size_t i = 0; i < blocks.size(); i++) std::copy(blocks[i].begin(), blocks[i].end(), output + i * block);
  }
};

// A group's calls on one communicator. They make progress together, and hold all their streams.
struct Kernel {
  ncclComm_t comm;
  std::vector<Exchange> calls;
  std::set<hipStream_t> streams;

  void run() const {
    std::vector<std::string> unread;
    for (const Exchange& call : calls) call.send(unread);
    for (const Exchange& call : calls) call.receive();
    for (const std::string& file : unread)
      while (access(file.c_str(), F_OK) == 0) pause_for_peer();
  }

  ncclResult_t launch() const {
    hipStream_t first = *streams.begin();
    if (std::any_of(streams.begin(), streams.end(), is_capturing)) {
      if (streams.size() > 1) return ncclInvalidUsage;
      return enqueue(first, [*this] { run(); }), ncclSuccess;
    }
    auto ended = std::make_shared<std::promise<void>>();
    std::vector<std::shared_future<void>> awaited;
    if (comm->last_kernel.valid()) awaited.push_back(comm->last_kernel);
    comm->last_kernel = ended->get_future().share();
    for (hipStream_t stream : streams) {
      if (stream == first) continue;
      auto reached = std::make_shared<std::promise<void>>();
      awaited.push_back(reached->get_future().share());
      enqueue(stream, [reached, end = comm->last_kernel] { reached->set_value(), end.wait(); });
    }
    enqueue(first, [*this, awaited, ended] {
      for (auto& event : awaited) event.wait();
      run();
      ended->set_value();
    });
    return ncclSuccess;
  }
};

// What a thread has asked for since its outermost ncclGroupStart.
static thread_local struct Group {
  int depth = 0;
  // As in older releases: in the order in which any rank of a communicator first called it.
  std::vector<Kernel> kernels;
  std::vector<std::function<ncclResult_t()>> meetings;

  ncclResult_t add(const Exchange& call, hipStream_t stream) {
    auto found = std::find_if(kernels.begin(), kernels.end(), [&](Kernel& each) { return each.comm == call.comm; });
    auto is_sibling = [&](Kernel& each) { return each.comm->folder == call.comm->folder; };
    auto place = std::find_if(kernels.begin(), kernels.end(), is_sibling);
    Kernel& kernel = found == kernels.end() ? *kernels.insert(place, Kernel{call.comm}) : *found;
    kernel.calls.push_back(call);
    kernel.streams.insert(stream);
    return depth ? ncclSuccess : end();
  }

  ncclResult_t add(std::function<ncclResult_t()> meeting) {
    meetings.push_back(meeting);
    return depth ? ncclSuccess : end();
  }

  ncclResult_t end() {
    Group ended = std::exchange(*this, {});
    if (!ended.kernels.empty() && !ended.meetings.empty()) return ncclInvalidUsage;
    ncclResult_t result = ncclSuccess;
    std::vector<std::future<ncclResult_t>> results;
    for (auto& meeting : ended.meetings) results.push_back(std::async(std::launch::async, meeting));
    for (auto& each : results) result = std::max(result, each.get());
    for (const Kernel& kernel : ended.kernels) result = std::max(result, kernel.launch());
    return result;
  }
} group;

static ncclResult_t issue(Exchange call, BUFFERS, CONTEXT, int peer = 0) {
  if (!c || type > ncclBfloat16 || peer < 0 || peer >= c->ranks) return ncclInvalidArgument;
  // One thread that drives several ranks would block in the first of their calls.
  if (device_of(s) != c->device || (c->shares_process && !group.depth)) return ncclInvalidUsage;
  if (call.op > ncclAvg) {
    auto found = c->factors.find(call.op);
    if (found == c->factors.end() || found->second.type != type) return ncclInvalidArgument;
    call.op = ncclSum, call.premultiplies = true, call.factor = found->second.bits;
  }
  call.input = (const char*)in, call.output = (char*)out, call.block = n * itemsize(type);
  call.type = type, call.comm = c;
  if (!call.has_valid_buffers()) return ncclInvalidArgument;
  return n || call.kind != Exchange::COLLECTIVE ? group.add(call, s) : ncclSuccess;
}

static ncclResult_t join(ncclComm_t* made, std::string folder, int rank, int ranks, int device) {
  struct Member { size_t host; int device, process; };
  const char* host = getenv("NCCL_HOSTID");
  char name[256] = "";
  gethostname(name, sizeof name - 1);
  if (const char* pattern = getenv("NCCL_DEBUG_FILE")) {
    std::string path = pattern;
    for (auto [mark, value] : {std::pair("%h", std::string(name)), {"%p", std::to_string(getpid())}})
      if (size_t at = path.find(mark); at != path.npos) path.replace(at, 2, value);
    std::ofstream(path, std::ios::app) << "joined as rank " << rank << "\n";
  }
  Member own{std::hash<std::string>()(host ? host : name), gpu_of(device), getpid()};
  auto comm = std::make_unique<ncclComm>(folder, rank, ranks, device);
  std::set<std::pair<size_t, int>> gpus;
  int here = 0;
  for (Member member : comm->meet(ncclComm::INIT, own)) {
    if (!gpus.emplace(member.host, member.device).second) return ncclInvalidUsage;  // two ranks on one GPU
    here += member.host == own.host && member.process == own.process;
  }
  comm->shares_process = here > 1;
  return *made = comm.release(), ncclSuccess;
}

// Where messages travel. Hosts that do not share the working directory need another place.
static std::string network() { return std::string(getenv("RCCL_DOUBLE_NETWORK") ?: ".") + "/"; }

extern "C" {
ncclResult_t ncclGetVersion(int* version) {
  return *version = getenv("DOUBLE_VERSION") ? atoi(getenv("DOUBLE_VERSION")) : 22105, ncclSuccess;
}
const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInternalError ? "internal error" : result == ncclInvalidArgument ? "invalid argument" : "invalid usage";
}
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  // At the far end, so that an id of the wrong size or passed the wrong way is of no use.
  std::string folder = network() + "rccl-XXXXXX";
  if (!mkdtemp(folder.data())) return ncclInternalError;
  return strcpy(id->internal + sizeof id->internal - 16, folder.c_str() + network().size()), ncclSuccess;
}
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  std::string folder = network() + (id.internal + sizeof id.internal - 16);
  if (rank < 0 || rank >= ranks || access(folder.c_str(), F_OK)) return ncclInvalidArgument;
  return group.add([=, device = current_device()] { return join(comm, folder, rank, ranks, device); });
}
ncclResult_t ncclCommCount(const ncclComm_t comm, int* count) { return *count = comm->ranks, ncclSuccess; }
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) { return *error = ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (!comm) return ncclSuccess;
  if (comm->last_kernel.valid()) comm->last_kernel.wait();
  bool is_tidy = comm->factors.empty() && comm->registered.empty() && comm->windows.empty();
  return delete comm, is_tidy ? ncclSuccess : ncclInvalidUsage;
}
ncclResult_t ncclGroupStart() { return group.depth++, ncclSuccess; }
ncclResult_t ncclGroupEnd() { return !group.depth ? ncclInvalidUsage : --group.depth ? ncclSuccess : group.end(); }

ncclResult_t ncclSend(const void* in, size_t n, ncclDataType_t type, int peer, CONTEXT) {
  return issue({c ? c->rank : 0, peer, false, NO_OP, Exchange::SEND}, in, nullptr, n, type, c, s, peer);
}
ncclResult_t ncclRecv(void* out, size_t n, ncclDataType_t type, int peer, CONTEXT) {
  return issue({peer, c ? c->rank : 0, false, NO_OP, Exchange::RECEIVE}, nullptr, out, n, type, c, s, peer);
}

#define RUN(root, ...) return issue({__VA_ARGS__}, in, out, n, type, c, s, root)
ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t op, CONTEXT) { RUN(0, EVERYONE, EVERYONE, false, op); }
ncclResult_t ncclReduceScatter(BUFFERS, ncclRedOp_t op, CONTEXT) { RUN(0, EVERYONE, EVERYONE, true, op); }
ncclResult_t ncclReduce(BUFFERS, ncclRedOp_t op, int root, CONTEXT) { RUN(root, EVERYONE, root, false, op); }
ncclResult_t ncclAllGather(BUFFERS, CONTEXT) { RUN(0, EVERYONE, EVERYONE); }
ncclResult_t ncclBroadcast(BUFFERS, int root, CONTEXT) { RUN(root, root, EVERYONE); }
#ifndef WITHOUT_ROOTED
ncclResult_t ncclAllToAll(BUFFERS, CONTEXT) { RUN(0, EVERYONE, EVERYONE, true); }
ncclResult_t ncclGather(BUFFERS, int root, CONTEXT) { RUN(root, EVERYONE, root); }
ncclResult_t ncclScatter(BUFFERS, int root, CONTEXT) { RUN(root, root, EVERYONE, true); }
#endif

#ifndef WITHOUT_OPTIONAL
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t*) {
  if (!comm || color < NCCL_SPLIT_NOCOLOR) return ncclInvalidArgument;
  *made = nullptr;
  return group.add([=] {
    struct Wish { int color, key; };
    std::vector<Wish> wishes = comm->meet(ncclComm::SPLIT, Wish{color, key});
    std::string folder = comm->folder + "." + std::to_string(comm->splits++) + "-" + std::to_string(color);
    int rank = 0, ranks = 0;
    for (int peer = 0; peer < comm->ranks; peer++) {
      if (wishes[peer].color != color) continue;
      ranks++;
      rank += std::pair(wishes[peer].key, peer) < std::pair(key, comm->rank);
    }
    return color == NCCL_SPLIT_NOCOLOR ? ncclSuccess : join(made, folder, rank, ranks, comm->device);
  });
}
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  // The real one would drop the work in flight, and with it data that a check is waiting for.
  bool is_busy = comm && comm->last_kernel.valid() &&
                 comm->last_kernel.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  return is_busy ? ncclInvalidUsage : ncclCommDestroy(comm);
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  if (!comm || type > ncclBfloat16 || residence != ncclScalarHostImmediate) return ncclInvalidArgument;
  static std::atomic<int> next = ncclAvg + 1;  // never reused, so that a stale one is refused
  Factor& factor = comm->factors[*op = ncclRedOp_t(next++)] = {type, 0};
  return memcpy(&factor.bits, scalar, itemsize(type)), ncclSuccess;
}
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return comm && comm->factors.erase(op) ? ncclSuccess : ncclInvalidArgument;
}

static std::mutex lent_mutex;
static std::map<void*, int> lent;  // what ncclMemAlloc has given, and how often each is registered

static ncclResult_t enter(std::set<void*>& handles, ncclComm_t comm, void* memory, size_t size) {
  std::lock_guard lock(lent_mutex);
  if (!size || !lent.count(memory) || !is_on_device(memory, size, comm->device)) return ncclInvalidArgument;
  return handles.insert(memory).second ? lent[memory]++, ncclSuccess : ncclInvalidUsage;
}
static ncclResult_t leave(std::set<void*>& handles, void* handle) {
  std::lock_guard lock(lent_mutex);
  return handles.erase(handle) ? lent[handle]--, ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclMemAlloc(void** memory, size_t size) {
  std::lock_guard lock(lent_mutex);
  return hipMalloc(memory, size) ? ncclInternalError : (lent[*memory] = 0, ncclSuccess);
}
ncclResult_t ncclMemFree(void* memory) {
  std::lock_guard lock(lent_mutex);
  if (!lent.count(memory) || lent[memory]) return ncclInvalidUsage;
  return lent.erase(memory), hipFree(memory) ? ncclInternalError : ncclSuccess;
}
ncclResult_t ncclCommRegister(const ncclComm_t comm, void* memory, size_t size, void** handle) {
  return comm ? enter(comm->registered, comm, *handle = memory, size) : ncclInvalidArgument;
}
ncclResult_t ncclCommDeregister(const ncclComm_t comm, void* handle) {
  return comm ? leave(comm->registered, handle) : ncclInvalidArgument;
}
// With DOUBLE_DECLINES_WINDOWS it makes none, like NCCL on GPUs that cannot reach each other's memory.
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* memory, size_t size, ncclWindow_t* window, int flags) {
  if (!comm || flags != NCCL_WIN_COLL_SYMMETRIC) return ncclInvalidArgument;
  *window = nullptr;
  if (getenv("DOUBLE_DECLINES_WINDOWS")) return ncclSuccess;
  return group.add([=] {
    for (size_t theirs : comm->meet(ncclComm::WINDOW, size))
      if (theirs != size) return ncclInvalidUsage;
    return *window = ncclWindow_t(memory), enter(comm->windows, comm, memory, size);
  });
}
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window) {
  return !comm ? ncclInvalidArgument : window ? leave(comm->windows, window) : ncclSuccess;
}
#endif
}
