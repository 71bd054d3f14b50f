// RCCL on host memory. Messages are files in a folder that the unique id names.
// WITHOUT_ROOTED leaves out the collectives that older NCCL releases lack.
#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "stream.h"

using Bytes = std::vector<char>;

struct ncclComm {
  std::string folder;
  int rank, ranks;
  std::vector<int> sent, received;

  std::string mailbox(int from, int to, int number) {
    return folder + "/" + std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number);
  }
  void send(int peer, const void* data, size_t size) {
    std::string path = mailbox(rank, peer, sent[peer]++), partial = path + "~";
    FILE* file = fopen(partial.c_str(), "w");
    fwrite(data, 1, size, file);
    fclose(file);
    rename(partial.c_str(), path.c_str());
  }
  void receive(int peer, void* data, size_t size) {
    std::string path = mailbox(peer, rank, received[peer]++);
    FILE* file;
    while (!(file = fopen(path.c_str(), "r"))) usleep(20);
    if (fread(data, 1, size, file) != size || fgetc(file) != EOF) abort();
    fclose(file);
    unlink(path.c_str());
  }
};

// A 16-bit float that rounds after every operation, as a GPU's does.
template <int FRACTION, int BIAS>
struct Small {
  uint16_t bits;
  Small(double value) {
    int exponent = value == 0 ? 1 - BIAS : std::max(ilogb(value), 1 - BIAS);
    long steps = lrint(ldexp(fabs(value), FRACTION - exponent));
    bits = (value < 0) << 15 | (((exponent + BIAS - 1) << FRACTION) + steps);
  }
  operator double() const {
    int exponent = (bits & 0x7fff) >> FRACTION, fraction = bits & ((1 << FRACTION) - 1);
    double size = ldexp(fraction + (exponent ? 1 << FRACTION : 0), std::max(exponent, 1) - BIAS - FRACTION);
    return bits >> 15 ? -size : size;
  }
};

template <class T>
static void fold(std::vector<Bytes>& shares, void* output, ncclRedOp_t op) {
  const bool scales_first = op == ncclAvg && !std::is_integral_v<T>;
  for (size_t i = 0; i < shares[0].size() / sizeof(T); i++) {
    auto share = [&](size_t rank) {
      T value = reinterpret_cast<T*>(shares[rank].data())[i];
      return scales_first ? T(value * T(1.0 / shares.size())) : value;
    };
    T total = share(0);
    for (size_t rank = 1; rank < shares.size(); rank++) {
      T next = share(rank);
      if (op == ncclMax || op == ncclMin) total = (next > total) == (op == ncclMax) ? next : total;
      else total = op == ncclProd ? T(total * next) : T(total + next);
    }
    static_cast<T*>(output)[i] = op == ncclAvg && !scales_first ? T(total / T(shares.size())) : total;
  }
}

static const int EVERYONE = -1;
static thread_local int group_depth = 0;

// Every collective: each sender gives each receiver a block, which it keeps or reduces.
struct Exchange {
  int sender = EVERYONE, receiver = EVERYONE;
  bool splits_input = false;
  int op = -1;

  ncclResult_t operator()(const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclComm_t comm, hipStream_t stream) const {
    if (type > ncclBfloat16 || op > ncclAvg) return ncclInvalidArgument;
    enqueue(stream, [=, *this] { run((const char*)input, (char*)output, count * itemsize(type), type, comm); });
    return ncclSuccess;
  }

  void run(const char* input, char* output, size_t block, ncclDataType_t type, ncclComm_t comm) const {
    auto is = [](int role, int rank) { return role == EVERYONE || role == rank; };
    for (int peer = 0; peer < comm->ranks; peer++)
      if (is(sender, comm->rank) && is(receiver, peer))
        comm->send(peer, input + (splits_input ? peer * block : 0), block);
    if (!is(receiver, comm->rank)) return;
    std::vector<Bytes> blocks;
    for (int peer = 0; peer < comm->ranks; peer++)
      if (is(sender, peer)) comm->receive(peer, blocks.emplace_back(block).data(), block);
    if (op < 0) {
      for (size_t i = 0; i < blocks.size(); i++) memcpy(output + i * block, blocks[i].data(), block);
      return;
    }
    static constexpr void (*folds[])(std::vector<Bytes>&, void*, ncclRedOp_t) = {
        fold<int8_t>, fold<uint8_t>, fold<int32_t>, fold<uint32_t>, fold<int64_t>, fold<uint64_t>,
        fold<Small<10, 15>>, fold<float>, fold<double>, fold<Small<7, 127>>};
    folds[type](blocks, output, ncclRedOp_t(op));
  }
};

extern "C" {
ncclResult_t ncclGetVersion(int* version) {
  return *version = getenv("DOUBLE_VERSION") ? atoi(getenv("DOUBLE_VERSION")) : 22105, ncclSuccess;
}
const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInternalError ? "internal error" : "invalid usage";
}
ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  // At the far end, so that an id of the wrong size or passed the wrong way is of no use.
  char* name = strcpy(id->internal + sizeof id->internal - 16, "rccl-XXXXXX");
  return mkdtemp(name) ? ncclSuccess : ncclInternalError;
}
ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  std::string folder = id.internal + sizeof id.internal - 16;
  const char* host = getenv("NCCL_HOSTID");
  std::string claim = folder + "/gpu-" + std::to_string(current_device()) + (host ? host : "");
  if (symlink("taken", claim.c_str())) return ncclInvalidUsage;  // two ranks on one GPU
  *comm = new ncclComm{folder, rank, ranks, std::vector<int>(ranks), std::vector<int>(ranks)};
  return ncclSuccess;
}
ncclResult_t ncclCommCount(const ncclComm_t comm, int* count) { return *count = comm->ranks, ncclSuccess; }
ncclResult_t ncclCommGetAsyncError(ncclComm_t, ncclResult_t* error) { return *error = ncclSuccess; }
ncclResult_t ncclCommDestroy(ncclComm_t comm) { return delete comm, ncclSuccess; }
ncclResult_t ncclGroupStart() { return group_depth++, ncclSuccess; }
ncclResult_t ncclGroupEnd() { return group_depth-- ? ncclSuccess : ncclInvalidUsage; }

ncclResult_t ncclSend(const void* in, size_t n, ncclDataType_t type, int peer, ncclComm_t c, hipStream_t s) {
  if (!group_depth) return ncclInvalidUsage;  // the real one would deadlock
  return enqueue(s, [=] { c->send(peer, in, n * itemsize(type)); }), ncclSuccess;
}
ncclResult_t ncclRecv(void* out, size_t n, ncclDataType_t type, int peer, ncclComm_t c, hipStream_t s) {
  return enqueue(s, [=] { c->receive(peer, out, n * itemsize(type)); }), ncclSuccess;
}

#define BUFFERS const void *in, void *out, size_t n, ncclDataType_t type
#define CONTEXT ncclComm_t c, hipStream_t s
#define RUN(...) return Exchange{__VA_ARGS__}(in, out, n, type, c, s)
ncclResult_t ncclAllReduce(BUFFERS, ncclRedOp_t op, CONTEXT) { RUN(EVERYONE, EVERYONE, false, op); }
ncclResult_t ncclReduceScatter(BUFFERS, ncclRedOp_t op, CONTEXT) { RUN(EVERYONE, EVERYONE, true, op); }
ncclResult_t ncclReduce(BUFFERS, ncclRedOp_t op, int root, CONTEXT) { RUN(EVERYONE, root, false, op); }
ncclResult_t ncclAllGather(BUFFERS, CONTEXT) { RUN(EVERYONE, EVERYONE); }
ncclResult_t ncclBroadcast(BUFFERS, int root, CONTEXT) { RUN(root, EVERYONE); }
#ifndef WITHOUT_ROOTED
ncclResult_t ncclAllToAll(BUFFERS, CONTEXT) { RUN(EVERYONE, EVERYONE, true); }
ncclResult_t ncclGather(BUFFERS, int root, CONTEXT) { RUN(EVERYONE, root); }
ncclResult_t ncclScatter(BUFFERS, int root, CONTEXT) { RUN(root, EVERYONE, true); }
#endif
}
