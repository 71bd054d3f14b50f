// The RCCL double's communicator. Messages are files in a folder that all its ranks know.
#pragma once
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <map>
#include <set>
#include <string>

#include "fold.h"

inline void insist(bool holds, const char* otherwise) {
  if (!holds) fprintf(stderr, "the RCCL double: %s\n", otherwise), abort();
}

// Hundreds of ranks on a few cores need a longer DOUBLE_POLL_US, or those that wait starve the rest.
inline void pause_for_peer() {
  static const char* asked = getenv("DOUBLE_POLL_US");
  usleep(asked ? atoi(asked) : 20);
}

// A label says what a message is for, so that calls that do not match cannot pass as a pair.
class Mail {
  std::string prefix;
  std::map<int, long> sent, received;

  std::string path(int from, int to, long number) const {
    return prefix + std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number);
  }

 public:
  explicit Mail(std::string prefix) : prefix(prefix) {}

  // Returns the file, which is there until the peer has read it.
  std::string send(int rank, int peer, int label, const Bytes& data) {
    std::string name = path(rank, peer, sent[peer]++), partial = name + "~";
    FILE* file = fopen(partial.c_str(), "w");
    fwrite(&label, sizeof label, 1, file);
    fwrite(data.data(), 1, data.size(), file);
    fclose(file);
    rename(partial.c_str(), name.c_str());
    return name;
  }

  Bytes receive(int rank, int peer, int label, size_t size) {
    std::string name = path(peer, rank, received[peer]++);
    FILE* file;
    while (!(file = fopen(name.c_str(), "r"))) pause_for_peer();
    Bytes data(size);
    int theirs;
    insist(fread(&theirs, sizeof theirs, 1, file) == 1 && theirs == label, "ranks make different calls");
    insist(fread(data.data(), 1, size, file) == size && fgetc(file) == EOF, "ranks give different counts");
    fclose(file);
    unlink(name.c_str());
    return data;
  }
};

struct Factor {
  ncclDataType_t type;
  uint64_t bits;
};

struct ncclComm {
  enum Meeting { INIT, SPLIT, WINDOW };

  const std::string folder;
  const int rank, ranks, device;
  Mail of_hosts{folder + "/host-"}, of_collectives{folder + "/all-"}, of_pairs{folder + "/pair-"};
  bool shares_process = false;
  int splits = 0;
  std::map<int, Factor> factors;  // by operation
  std::set<void*> registered, windows;
  std::shared_future<void> last_kernel;

  // The last rank to leave removes the folder.
  ncclComm(std::string folder, int rank, int ranks, int device)
      : folder(folder), rank(rank), ranks(ranks), device(device) {
    mkdir(folder.c_str(), 0700);
    close(creat(presence().c_str(), 0600));
  }
  ~ncclComm() {
    unlink(presence().c_str());
    rmdir(folder.c_str());
  }
  std::string presence() const { return folder + "/rank-" + std::to_string(rank); }

  // Blocks the host until every rank has come, and returns what each has brought.
  template <class T>
  std::vector<T> meet(Meeting label, T own) {
    std::vector<T> all(ranks);
    for (int peer = 0; peer < ranks; peer++) of_hosts.send(rank, peer, label, Bytes((char*)&own, (char*)(&own + 1)));
    for (int peer = 0; peer < ranks; peer++)
      memcpy(&all[peer], of_hosts.receive(rank, peer, label, sizeof own).data(), sizeof own);
    return all;
  }
};
