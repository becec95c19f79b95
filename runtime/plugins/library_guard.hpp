#pragma once

#include <array>
#include <csignal>
#include <mutex>
#include <span>
#include <vector>

namespace tutti::detail {

/// Keeps the fabrics' libraries from taking over signals, patching `mmap` and printing while they
/// are loaded and set up. While the guard lives, the environment has the variables that stop them,
/// unless the user has set those. A signal handler that they install all the same is removed at the
/// end.
class library_guard {
public:
  /// `more` are literals such as "NAME=value".
  explicit library_guard(std::span<const char* const> more = {});
  library_guard(const library_guard&) = delete;
  library_guard& operator=(const library_guard&) = delete;
  ~library_guard();

private:
  std::lock_guard<std::recursive_mutex> lock_;
  std::array<struct sigaction, SIGSYS + 1> handlers_{};
  char** original_;
  std::vector<char*> wanted_;
  char** installed_;
};

} // namespace tutti::detail
