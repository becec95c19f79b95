#include "runtime/plugins/library_guard.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <list>
#include <string>

#include <dlfcn.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

constexpr std::array restraining_variables{
    "UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0", "UCX_LOG_LEVEL=fatal", "IPATH_NO_BACKTRACE=1",
    "HFI_NO_BACKTRACE=1",
    // Without the patches, a cache of registrations would not notice that memory is unmapped.
    "UCX_MEM_EVENTS=no", "FI_MR_CACHE_MONITOR=disabled", "FI_MR_CACHE_MAX_COUNT=0"};

std::recursive_mutex one_guard_at_a_time;

/// `setenv` may free the array that another thread is reading. These arrays are never freed.
char** lasting_copy(const std::vector<char*>& variables) {
  static auto& kept = *new std::list<std::vector<char*>>;
  const auto found = std::ranges::find(kept, variables);
  return (found != kept.end() ? *found : kept.emplace_back(variables)).data();
}

bool belongs_to_fabric_library(const struct sigaction& action) {
  Dl_info symbol{};
  if (::dladdr(reinterpret_cast<void*>(action.sa_handler), &symbol) == 0)
    return false;
  const std::string_view file = symbol.dli_fname;
  return std::ranges::any_of(
      std::array{"/libfabric", "/libucs", "/libpsm", "/libinfinipath", "/libev.so"},
      [&](const char* name) { return file.find(name) != file.npos; });
}

} // namespace

library_guard::library_guard(std::span<const char* const> more)
    : lock_(one_guard_at_a_time), original_(environ) {
  for (int number = 1; number <= SIGSYS; ++number)
    ::sigaction(number, nullptr, &handlers_[number]);
  for (char** each = original_; each != nullptr && *each != nullptr; ++each)
    wanted_.push_back(*each);
  for (const auto list : {std::span<const char* const>{restraining_variables}, more})
    for (const std::string_view each : list)
      if (std::getenv(std::string{each.substr(0, each.find('='))}.c_str()) == nullptr)
        wanted_.push_back(const_cast<char*>(each.data()));
  wanted_.push_back(nullptr);
  installed_ = lasting_copy(wanted_);
  std::atomic_ref{environ}.store(installed_);
}

library_guard::~library_guard() {
  // If the host has changed a variable meanwhile, ours stay so that its change does.
  if (environ == installed_ && std::equal(wanted_.begin(), wanted_.end(), installed_))
    std::atomic_ref{environ}.store(original_);
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction now{};
    ::sigaction(number, nullptr, &now);
    if (now.sa_handler != handlers_[number].sa_handler && belongs_to_fabric_library(now))
      ::sigaction(number, &handlers_[number], nullptr);
  }
}

} // namespace tutti::detail
