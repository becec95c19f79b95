#pragma once

#include <array>
#include <csignal>
#include <mutex>
#include <span>
#include <vector>

namespace tutti::detail {

/// Stands around the loading and the set-up of UCX and libfabric, which would take over signals,
/// patch `mmap` and print. Meanwhile the environment has the variables that stop them, unless the
/// user has set those. A handler that they install all the same is taken back at the end.
class library_guard {
public:
  /// `more` are literals such as "NAME=value".
  explicit library_guard(std::span<const char* const> more = {});
  library_guard(const library_guard&) = delete;
  library_guard& operator=(const library_guard&) = delete;
  ~library_guard();

private:
  std::lock_guard<std::recursive_mutex> alone_;
  std::array<struct sigaction, SIGSYS + 1> handlers_{};
  char** original_;
  std::vector<char*> wanted_;
  char** lent_;
};

} // namespace tutti::detail
