#include "apps/cli/ranks/rank_spawner.hpp"

#include "apps/cli/process/pipes.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/topology/topology.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include <sys/ioctl.h>
#include <termios.h>

namespace tutti::cli {
namespace {

using detail::unique_fd;

/// For each rank we hold two pipes, its socket, and a stream during an exchange.
constexpr rlim_t descriptors_per_rank = 4;
/// A running node also has a link, which on another host the agent holds.
constexpr rlim_t links_per_rank = 1;
constexpr rlim_t spare_descriptors = 32;

/// Wrapper scripts use the descriptors below this one as they please.
constexpr int lowest_inherited_fd = 10;

unique_fd high_copy_of(const unique_fd& file) {
  return unique_fd{::fcntl(file.get(), F_DUPFD_CLOEXEC, lowest_inherited_fd)};
}

/// Each rank of a program built with MPICH or Open MPI would silently run as a job of one. With
/// these variables, MPICH writes to our socket, where we notice it, and Open MPI fails with our
/// message. Their own launchers override or ignore the variables.
void refuse_other_mpis(std::vector<std::string>& variables, int socket) {
  variables.push_back(fmt::format("PMI_FD={}", socket));
  variables.emplace_back("OMPI_MCA_ess_singleton_server=file:[tutti run cannot start a program of "
                         "Open MPI. Build it with tutti-mpicc, or start it with mpirun]");
  // Open MPI 5 then looks for a PMIx server, and says to use mpirun.
  variables.emplace_back("PMIX_NAMESPACE=tutti-run");
}

/// Opens `ends` as a pseudo-terminal that passes bytes unchanged, so that stdio flushes each line.
bool open_terminal(pipe_ends& ends) {
  ends.reader = unique_fd{::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)};
  if (!ends.reader || ::unlockpt(ends.reader.get()) != 0)
    return false;
  ends.writer = unique_fd{::ioctl(ends.reader.get(), TIOCGPTPEER, O_WRONLY | O_NOCTTY | O_CLOEXEC)};
  if (winsize size{}; ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
    ::ioctl(ends.reader.get(), TIOCSWINSZ, &size);
  termios modes{};
  ::tcgetattr(ends.writer.get(), &modes);
  ::cfmakeraw(&modes);
  return ::tcsetattr(ends.writer.get(), TCSANOW, &modes) == 0;
}

} // namespace

rank_spawner::rank_spawner(const job& what) : job_(what) {
  if (job_.bind != detail::binding::none && job_.hosts.empty())
    places_ = detail::binding_places(job_.bind);
}

result<void> rank_spawner::check_descriptor_limit() const {
  // For a rank on another host we hold both ends of each, and up to three more for the host.
  const rlim_t here = descriptors_per_rank + (job_.trace.empty() ? 0 : 1);
  const rlim_t needed =
      (job_.hosts.empty() ? here + links_per_rank : 2 * here + 3) * job_.size + spare_descriptors;
  if (needed <= descriptor_limit())
    return {};
  return detail::failure(
      errc::system_error, fmt::format("start {} ranks", job_.size),
      fmt::format("that takes {} open files, and the hard limit (ulimit -Hn) is {}", needed,
                  descriptor_limit()));
}

tl::expected<spawned_rank, spawn_failure>
rank_spawner::spawn_rank(int rank, const unique_fd& launcher_socket,
                         const std::vector<std::string>& command) const {
  const auto& words = command.empty() ? job_.command : command;
  const auto failed = [&](const spawn_failure& why) {
    return tl::unexpected{spawn_failure{why.status, fmt::format("rank {} could not start '{}': {}",
                                                                rank, words.front(), why.message)}};
  };

  if (!places_)
    return failed({EXIT_FAILURE, places_.error().message()});
  const auto turn = turns_.emplace(rank, turns_.size()).first->second;
  pipe_ends out, err, trace;
  const unique_fd socket = high_copy_of(launcher_socket);
  // If the host has run out of pseudo-terminals, a pipe will do.
  if (!socket || !((job_.to_terminal && open_terminal(out)) || out.open()) || !err.open())
    return failed({EXIT_FAILURE, detail::errno_text()});
  spawn_options made{
      .command = words,
      .variables = {fmt::format("TUTTI_RANK={}", rank), fmt::format("TUTTI_SIZE={}", job_.size),
                    fmt::format("TUTTI_LAUNCHER_FD={}", socket.get()), "TUTTI_LAUNCHER"},
      .in = rank == 0 ? STDIN_FILENO : -1,
      .out = out.writer.get(),
      .err = err.writer.get(),
      .inherited = {socket.get()},
      .cpus = places_->empty() ? std::vector<int>{} : (*places_)[turn % places_->size()]};
  if (job_.size > 1)
    refuse_other_mpis(made.variables, socket.get());
  if (job_.trace.empty()) {
    made.variables.emplace_back("TUTTI_TRACE_FD");
  } else {
    if (!trace.open() || !(trace.writer = high_copy_of(trace.writer)))
      return failed({EXIT_FAILURE, detail::errno_text()});
    made.variables.push_back(fmt::format("TUTTI_TRACE_FD={}", trace.writer.get()));
    made.inherited.push_back(trace.writer.get());
  }
  const auto pid = spawn(std::move(made));
  if (!pid)
    return failed(pid.error());
  return spawned_rank{{std::move(out.reader), std::move(err.reader), std::move(trace.reader)},
                      *pid};
}

} // namespace tutti::cli
