// What every benchmark program shares: `PROGRAM WORKLOAD REPEATS SIZE...` prints, for each size, one line with the
// seconds that each repeat's kernels took, and fails if a result is wrong.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <initializer_list>
#include <string_view>
#include <vector>

namespace bench {

/// Waits for the device. cuda_device.h and opencl_device.h each define it.
inline void finish();

inline int repeats = 1;

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "benchmark failed: %s\n", what);
  std::exit(1);
}

inline bool near(double value, double expected, double tolerance = 1e-3) {
  return std::abs(value - expected) <= tolerance * (1 + std::abs(expected));
}

inline double now() {
  timespec time{};
  clock_gettime(std::getenv("BENCH_CPU_TIME") != nullptr ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
}

/// Only `launch` is timed.
template <class Prepare, class Launch>
void measure(Prepare prepare, Launch launch) {
  std::printf("seconds");
  for (int repeat = 0; repeat < repeats; ++repeat) {
    prepare();
    finish();
    const double start = now();
    launch();
    finish();
    std::printf(" %.9f", now() - start);
  }
  std::printf("\n");
}

template <class Launch>
void measure(Launch launch) {
  measure([] {}, launch);
}

inline uint32_t next_random() {
  static uint64_t state = 1;
  state = (state * 6364136223846793005ULL) + 1442695040888963407ULL;
  return static_cast<uint32_t>(state >> 33);
}

inline std::vector<float> random_floats(size_t count, float low = 0, float high = 1) {
  std::vector<float> values(count);
  for (float& value : values) value = low + ((high - low) * static_cast<float>(next_random() % 4096) / 4096);
  return values;
}

inline std::vector<int> random_ints(size_t count, int below) {
  std::vector<int> values(count);
  for (int& value : values) value = static_cast<int>(next_random() % below);
  return values;
}

/// Verifies about a thousand evenly spread results, where the host would take too long over all of them.
template <class IsRight>
void verify_spread(int count, IsRight is_right) {
  for (int i = count - 1; i >= 0; i -= (count / 997) | 1) require(is_right(i), "wrong result");
}

template <class IsRight>
void verify_all(int count, IsRight is_right) {
  for (int i = 0; i < count; ++i) require(is_right(i), "wrong result");
}

struct Workload {
  std::string_view name;
  void (*run)(int size);
};

inline int run_workload(int argc, char** argv, std::initializer_list<Workload> workloads) {
  require(argc >= 4, "usage: PROGRAM WORKLOAD REPEATS SIZE...");
  repeats = std::atoi(argv[2]);
  for (const Workload& workload : workloads) {
    if (workload.name != argv[1]) continue;
    for (int i = 3; i < argc; ++i) workload.run(std::atoi(argv[i]));
    return 0;
  }
  require(false, "no such workload");
  return 1;
}

}  // namespace bench
