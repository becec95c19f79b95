#pragma once

#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

// What /proc tells about other processes of this host.

namespace tutti::detail::procfs {

/// Whether /proc is mounted, and numbers processes as this process does.
bool usable();

/// The parent of `process`, which is an ID or "self". Nothing if /proc does not show that process.
std::optional<pid_t> parent_of(const std::string& process);

/// `process`, its parent and so on, for as far as this process can see. Empty if it cannot see
/// `process` itself.
std::vector<pid_t> lineage(pid_t process);

/// True only if, at some moment during this call, the kernel was not carrying out the system call
/// `number` for that thread. One that is stopped or frozen is either before the call or after it.
bool is_outside_call(pid_t process, pid_t thread, long number);

} // namespace tutti::detail::procfs
