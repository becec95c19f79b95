#include "runtime/base/procfs.hpp"

#include "runtime/base/os.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>

#include <fcntl.h>
#include <unistd.h>

namespace tutti::detail::procfs {

namespace {

// The kernel functions in which a cgroup freezer leaves a thread, whose state then looks like an
// ordinary sleep.
constexpr std::array<std::string_view, 6> frozen_wait_channels{"do_freezer_trap", "get_signal",
                                                               "__refrigerator",  "refrigerator",
                                                               "do_signal_stop",  "ptrace_stop"};

/// Empty if the file cannot be read.
std::string start_of_file(const std::string& path) {
  std::array<char, 256> text{};
  const unique_fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  const auto got = file ? ::read(file.get(), text.data(), text.size()) : 0;
  return {text.data(), got > 0 ? static_cast<std::size_t>(got) : 0};
}

/// The fields of `stat` from the state on. They follow the name, which may hold any character.
std::string stat_fields(const std::string& folder) {
  const auto text = start_of_file(folder + "stat");
  const auto name_ends = text.rfind(") ");
  return name_ends != std::string::npos ? text.substr(name_ends + 2) : "";
}

std::optional<long> leading_number(std::string_view text) {
  long number = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), number);
  return parsed.ec == std::errc{} ? std::optional{number} : std::nullopt;
}

} // namespace

bool usable() {
  std::array<char, 16> target{};
  return ::readlink("/proc/self", target.data(), target.size() - 1) > 0 &&
         leading_number(target.data()) == ::getpid();
}

std::optional<pid_t> parent_of(const std::string& process) {
  const auto fields = stat_fields("/proc/" + process + '/');
  if (fields.size() <= 2)
    return std::nullopt;
  return static_cast<pid_t>(leading_number(fields.substr(2)).value_or(0));
}

std::vector<pid_t> lineage(pid_t process) {
  std::vector<pid_t> found;
  while (process > 0 && std::ranges::find(found, process) == found.end()) {
    const auto parent = parent_of(std::to_string(process));
    // The `hidepid` option hides another user's process, but its child has told us its ID.
    if (parent || !found.empty())
      found.push_back(process);
    process = parent.value_or(0);
  }
  return found;
}

bool is_outside_call(pid_t process, pid_t thread, long number) {
  if (::tgkill(process, thread, 0) != 0 && (errno == ESRCH || errno == EINVAL))
    return true;
  const auto folder = fmt::format("/proc/{}/task/{}/", process, thread);
  const auto fields = stat_fields(folder);
  if (fields.empty() || fields[0] == 'R')
    return false;
  if (std::string_view{"TtZX"}.find(fields[0]) != std::string_view::npos)
    return true;
  // The thread may be asleep in another system call, as in a signal handler.
  if (leading_number(start_of_file(folder + "syscall")).value_or(number) != number)
    return true;
  const auto wait_channel = start_of_file(folder + "wchan");
  // The compiler may have added a suffix such as ".part.0".
  return std::ranges::count(frozen_wait_channels, wait_channel.substr(0, wait_channel.find('.'))) !=
         0;
}

} // namespace tutti::detail::procfs
