#pragma once

// The row start_N: a whole job of N ranks with one barrier, from its command to its exit.

#include "payload.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <filesystem>
#include <vector>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace bench {

/// Runs this program under the `tutti` that lies beside it.
inline void run_one_barrier(std::size_t ranks) {
  const auto self = std::filesystem::read_symlink("/proc/self/exe");
  std::array<std::string, 6> words{self.parent_path() / "tutti", "run", "-n",
                                   std::to_string(ranks),        self,  "--one-barrier"};
  std::array<char*, words.size() + 1> command{};
  std::ranges::transform(words, command.begin(), [](std::string& word) { return word.data(); });
  pid_t launcher = 0;
  int status = 0;
  if (::posix_spawn(&launcher, command[0], nullptr, nullptr, command.data(), environ) != 0 ||
      ::waitpid(launcher, &status, 0) != launcher || status != 0)
    fail(words.front() + " did not run a job of " + std::to_string(ranks) + " ranks");
}

/// Nanoseconds: the median of seven jobs, or of as many as begin within a second.
inline double time_start(std::size_t ranks) {
  using clock = std::chrono::steady_clock;
  const auto enough = clock::now() + std::chrono::seconds{1};
  std::vector<double> times;
  do {
    const auto start = clock::now();
    run_one_barrier(ranks);
    times.push_back(std::chrono::duration<double, std::nano>{clock::now() - start}.count());
  } while (times.size() < 7 && clock::now() < enough);
  std::ranges::sort(times);
  return times[times.size() / 2];
}

} // namespace bench
