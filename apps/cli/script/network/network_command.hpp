#pragma once

#include "apps/cli/process/children.hpp"
#include "apps/cli/process/process_spawner.hpp"
#include "apps/cli/script/scenario/scenario.hpp"
#include "runtime/base/os.hpp"
#include "runtime/base/split_text.hpp"
#include "runtime/settings/setting_text.hpp"

#include <fmt/format.h>

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::cli::script {

/// An ordinary user's PATH lacks the system's tools, and a scenario may have set another.
inline std::string find_program(const std::string& name, std::string_view package) {
  const char* given = std::getenv("PATH");
  const auto folders = fmt::format("/usr/sbin:/sbin:/usr/bin:/bin:{}", given ? given : "");
  for (const auto folder : detail::split_text(folders, ':'))
    if (auto path = fmt::format("{}/{}", folder, name); ::access(path.c_str(), X_OK) == 0)
      return path;
  throw setup_error{fmt::format("the program '{}' is missing; install {}", name, package)};
}

/// The rights that come with a user namespace end at `exec`, unless they are ambient.
inline void make_net_admin_ambient(bool wanted) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};
  ::syscall(SYS_capget, &header, sets);
  sets[0].inheritable = wanted ? 1U << CAP_NET_ADMIN : 0;
  ::syscall(SYS_capset, &header, sets);
  if (wanted)
    ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_NET_ADMIN, 0, 0);
}

/// Runs `ip` or `nft` to its end, with our CAP_NET_ADMIN and with `input` to read. If it fails,
/// throws a `setup_error` with its output, or with the `package` to install.
inline void run_network_command(const process_spawner& with, spawn_options what,
                                std::string_view package, const std::string& input) {
  const auto program = what.command.front() = find_program(what.command.front(), package);
  const detail::unique_fd in{::memfd_create("input", MFD_CLOEXEC)};
  const detail::unique_fd out{::memfd_create("output", MFD_CLOEXEC)};
  if (!out || ::pwrite(in.get(), input.data(), input.size(), 0) != std::ssize(input))
    throw setup_error{fmt::format("run {}: {}", program, detail::errno_text())};
  what.in = in.get();
  what.out = what.err = out.get();
  make_net_admin_ambient(true);
  const auto child = with.spawn(std::move(what));
  make_net_admin_ambient(false);
  if (!child)
    throw setup_error{fmt::format("run {}: {}", program, child.error().message)};

  int raw_status = 0;
  ::waitpid(*child, &raw_status, 0);
  if (const wait_status end{raw_status}; end.status() != 0) {
    char said[1024] = {};
    [[maybe_unused]] const auto got = ::pread(out.get(), said, sizeof said - 1, 0);
    throw setup_error{fmt::format("{} {}: {}", program, end.describe(), detail::trimmed(said))};
  }
}

} // namespace tutti::cli::script
