#pragma once

#include "apps/cli/ranks/job.hpp"
#include "runtime/base/os.hpp"
#include "runtime/base/split_text.hpp"
#include "runtime/base/waiting.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <sstream>

#include <unistd.h>

// How to get an agent running on a host, and what to give it of our surroundings.

namespace tutti::cli {

/// The variables that describe this host or this login, by how their entries begin.
inline constexpr std::array host_specific_variables{"HOSTNAME=",
                                                    "HOME=",
                                                    "USER=",
                                                    "LOGNAME=",
                                                    "DISPLAY=",
                                                    "SSH_",
                                                    "XAUTHORITY=",
                                                    "KRB5CCNAME=",
                                                    "XDG_RUNTIME_DIR=",
                                                    "XDG_SESSION_",
                                                    "DBUS_SESSION_BUS_ADDRESS="};

inline std::string quoted_for_sh(std::string_view word) {
  return fmt::format("'{}'", fmt::join(detail::split_text(word, '\''), "'\\''"));
}

/// This reads /proc, since the terminal does not answer a process in another session.
inline bool parent_is_in_background() {
  std::string line;
  std::getline(std::ifstream{fmt::format("/proc/{}/stat", ::getppid())}, line);
  std::istringstream fields{line.substr(line.rfind(')') + 1)};
  char state = 0;
  long parent = 0, group = 0, session = 0, terminal = 0, foreground = 0;
  fields >> state >> parent >> group >> session >> terminal >> foreground;
  return foreground > 0 && foreground != group;
}

/// The command that runs `sh` on `host`. Those two plain words are all that it is given, so it does
/// not matter whether it hands them to a shell, as ssh does, or executes them.
inline std::vector<std::string> shell_on(const job& what, const std::string& host) {
  if (!what.remote_shell.empty())
    return {"sh", "-c", what.remote_shell + " \"$@\"", "sh", host, "sh"};
  if (host == "localhost" || host == detail::host_name())
    return {"sh"};
  return {"ssh", "-o", "BatchMode=yes", host, "sh"};
}

/// What makes that `sh` the agent: the `tutti` that has our own path, or else the one in its PATH.
inline std::string agent_script() {
  std::error_code unknown;
  const auto self =
      quoted_for_sh(std::filesystem::read_symlink("/proc/self/exe", unknown).native());
  // One line, and nothing after it until the agent has answered, since a shell reads ahead.
  return fmt::format(
      "[ -x {0} ] && exec {0} agent; command -v tutti >/dev/null && exec tutti agent; "
      "echo there is no {0}, and no tutti in PATH >&2; exit 127\n",
      self);
}

/// Our variables as NAME=VALUE, but for those that describe this host or this login.
inline std::vector<std::string> forwarded_variables() {
  std::vector<std::string> found;
  for (char** next = environ; *next != nullptr; ++next) {
    const auto begins = [entry = std::string_view{*next}](const char* start) {
      return entry.starts_with(start);
    };
    if (std::ranges::none_of(host_specific_variables, begins))
      found.emplace_back(*next);
  }
  return found;
}

/// Our working directory, by the name that the user knows it by. Empty if it has none.
inline std::string working_directory() {
  // This call uses PWD, and so keeps the name of a symbolic link or an automounted folder, which
  // other hosts are likelier to have.
  const std::unique_ptr<char, decltype(&std::free)> name{::get_current_dir_name(), std::free};
  return name ? name.get() : "";
}

/// Whether our standard input has something for us. What is typed at a terminal is ours only while
/// our parent is in its foreground.
inline bool input_is_ready() {
  return (::isatty(STDIN_FILENO) == 0 || !parent_is_in_background()) &&
         detail::becomes_ready(STDIN_FILENO, POLLIN, {});
}

} // namespace tutti::cli
