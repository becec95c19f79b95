#pragma once

// The clients of the launchers, and what they share: their errors, and the use of an inherited
// socket. Any thread may call these.

#include "runtime/base/failure.hpp"
#include "runtime/base/waiting.hpp"
#include "runtime/bootstrap/bootstrap.hpp"

#include <cerrno>
#include <optional>

#include <sys/socket.h>
#include <sys/stat.h>

namespace tutti::detail {

/// The operation that every error of a start names.
inline constexpr auto joining_the_job = "join the job";

inline tl::unexpected<error> start_failure(const std::string& cause) {
  return failure(errc::start_failed, joining_the_job, cause);
}

/// Identifies the socket behind `fd`, whose number may be reused. Nothing if `fd` is no socket.
inline std::optional<ino_t> socket_inode(int fd) {
  struct stat file{};
  return ::fstat(fd, &file) == 0 && S_ISSOCK(file.st_mode) ? std::optional{file.st_ino}
                                                           : std::nullopt;
}

/// Waits up to `limit` for input on `socket`, and appends at most `most` bytes of it to `bytes`.
/// `launcher` names the other end in an error.
inline result<void> receive_more(int socket, std::string& bytes, std::size_t most, duration limit,
                                 const std::string& launcher) {
  if (!becomes_ready(socket, POLLIN, limit))
    return start_failure(launcher + " does not answer");
  char block[16 << 10];
  const auto got = ::recv(socket, block, std::min(most, sizeof block), MSG_DONTWAIT);
  if (got > 0)
    bytes.append(block, got);
  else if (got == 0 || (errno != EINTR && errno != EAGAIN))
    return start_failure(launcher + " has gone");
  return {};
}

// -- `tutti run`: a rank's side of launcher_protocol.hpp -----------------------------------------

/// The bootstrap through the socket `values.launcher_fd`.
result<std::unique_ptr<bootstrap>> tutti_run_bootstrap(const config& values);

/// Whether `fd` is a socket of `tutti run`.
bool leads_to_tutti_run(int fd);

/// Keeps the socket for `abort_through_launcher`.
void remember_tutti_run(int fd);

/// Makes this process's next node join the running job, as that of a restarted process does.
void note_expulsion();

// -- Other launchers: `srun`, `mpirun`, `mpiexec` and their like ---------------------------------

/// The bootstrap of the launcher that `values.launcher_variables` show. Null if there is none.
result<std::unique_ptr<bootstrap>> external_bootstrap(const config& values);

/// As `abort_through_launcher`, if this process has started a node under such a launcher.
bool abort_through_external_launcher(int status);

} // namespace tutti::detail
