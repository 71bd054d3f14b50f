// Stands in for all_reduce_perf and all_gather_perf on GPUs, by the name that it is called by.
// Its times are made up, so no load can change them: from 64 KiB up a tree on 4 channels is best.
// All-gather hangs if $GATHER_HANGS is set.
#include <unistd.h>

#include <cstring>
#include <map>

#include "choosing.h"

static double microseconds(Choice choice, size_t bytes) {
  if (choice.algorithm == TREE && bytes >= 65536) return choice.channels == 4 ? 20 : 50;
  return choice.algorithm == RING && choice.protocol == SIMPLE && choice.channels == 2 ? 200 : 400;
}

// Launches differ a little, and alike in every run of a test.
static double noise() {
  FILE* tally = fopen("launches", "a");
  fputc('.', tally);
  return 1 + 0.002 * (ftell(tally) % 3);
}

int main(int count, char** words) {
  std::map<std::string, size_t> flags;
  for (int i = 1; i + 1 < count; i += 2) flags[words[i] + 2] = atoll(words[i + 1]);
  size_t least = flags["minbytes"], most = flags["maxbytes"], step = flags["stepfactor"];
  int function = strstr(words[0], "all_gather_perf") ? ALL_GATHER : ALL_REDUCE;
  if (function == ALL_GATHER && getenv("GATHER_HANGS")) pause();

  start(flags["ngpus"]);
  printf("# nThread 1 nGpus %d minBytes %zu maxBytes %zu step: %zu(factor) warmup iters: %zu iters: %zu "
         "agg iters: 1 validation: 1 graph: 0\n#\n# Using devices\n",
         world, least, most, step, flags["warmup_iters"], flags["iters"]);
  for (int rank = 0; rank < world; rank++)
    printf("#  Rank  %d Group  0 Pid  1 on host device  %d [0000:0%d:00] NVIDIA H200\n", rank, rank, rank);
  puts("# size count type redop root time algbw busbw #wrong time algbw busbw #wrong");

  double factor = noise(), total = 0;
  int rows = 0, wrong = 0;
  for (size_t bytes = least; bytes <= most; bytes *= step, rows++) {
    Choice choice = choose(function, bytes);
    if (choice.refused()) {
      puts("host:1:1 [0] enqueue.cc:1861 NCCL WARN Error : no algorithm/protocol available for function AllReduce");
      puts("host: Test NCCL failure all_reduce.cu:44 'invalid usage'");
      return 3;
    }
    double time = microseconds(choice, bytes) * factor, bandwidth = bytes / time / 1e3;
    total += bandwidth, wrong = choice.wrong();
    printf("%12zu %zu float %s -1", bytes, bytes / 4, function == ALL_GATHER ? "none" : "sum");
    for (const char* end : {"", "\n"}) printf(" %.2f %.2f %.2f %d%s", time, bandwidth, bandwidth, wrong, end);
  }
  printf("# Out of bounds values : %s\n# Avg bus bandwidth    : %g\n", wrong ? "1 FAILED" : "0 OK", total / rows);
  return wrong ? 7 : 0;
}
