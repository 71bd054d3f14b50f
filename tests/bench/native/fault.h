// FAULT names what a faulty library does to all-reduces of floats from 4 KiB up.
#pragma once
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

inline std::string fault(size_t count = 1024) {
  return count >= 1024 && getenv("FAULT") ? getenv("FAULT") : "";
}

// The faults in which only some of the calls at one size do nothing.
inline bool skips_this_call(size_t count, const std::string& fault) {
  static size_t last_count, calls;
  calls = count == last_count ? calls + 1 : 1;
  last_count = count;
  // A first call, one to warm up and one that lines the ranks up come before the timed ones.
  return (fault == "first_call" && calls == 1) || (fault == "timed_call" && calls == 4);
}

// The faults in which rank 1 stops working, or dawdles.
inline void maybe_fall(int rank, const std::string& fault) {
  if (rank != 1) return;
  if (fault == "crash") raise(SIGSEGV);
  if (fault == "exit") _exit(0);
  if (fault == "stop") raise(SIGSTOP);
  if (fault == "slow") usleep(300000);
  while (fault == "hang") pause();
  while (fault == "spin") sched_yield();
}
