// How one rank ends the job.

#include "apps/mpi/core/comm.hpp"

#include <tutti/detail/abort.hpp>

#include <cstdio>

#include <unistd.h>

namespace tutti::detail::mpi {

namespace {

constexpr handler_id abort_handler{internal_bit};

/// For a job that has no launcher to do it.
void ask_all_to_exit(const comm_object& world, std::uint8_t status) {
  std::vector<request<void>> told;
  for (int rank = 0; rank < world.peers; ++rank)
    if (rank != world.rank())
      told.push_back(running_node().send_active(rank, abort_handler, std::span{&status, 1},
                                                within(std::chrono::seconds{1})));
  static_cast<void>(wait_all(told));
}

} // namespace

void obey_aborts(const node& ours) {
  ours.set_handler(abort_handler, [](rank, std::span<const std::byte> status) {
    ::_exit(status.size() == 1 ? std::to_integer<int>(status[0]) : 1);
  });
}

void ignore_aborts(const node& ours) {
  ours.set_handler(abort_handler, nullptr);
}

void abort_process(int status, std::string_view why, abort_scope scope) {
  const auto* const world = static_cast<const comm_object*>(find_object(MPI_COMM_WORLD));
  const auto line = world != nullptr ? fmt::format("rank {}: {}\n", world->rank(), why)
                                     : fmt::format("{}\n", why);
  std::fflush(stdout);
  std::fputs(line.c_str(), stderr);
  std::fflush(stderr);
  // A launcher must not take it for a success.
  const auto code = static_cast<std::uint8_t>(status % 256 == 0 ? 1 : status);
  if (scope == abort_scope::job && !abort_through_launcher(code) && is_running())
    ask_all_to_exit(*world, code);
  // Other threads still run, so nothing is destroyed.
  ::_exit(code);
}

} // namespace tutti::detail::mpi
