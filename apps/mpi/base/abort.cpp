#include "apps/mpi/base/abort.hpp"

#include "apps/mpi/base/process_state.hpp"

#include <tutti/detail/abort.hpp>

#include <cstdio>

#include <unistd.h>

namespace tutti::detail::mpi {

namespace {

constexpr handler_id abort_handler{internal_bit};

/// Tells each other rank to exit, in a job that has no launcher to end them.
void ask_all_to_exit(const communicator& world, std::uint8_t status) {
  std::vector<request<void>> told;
  for (int rank = 0; rank < world.size(); ++rank)
    if (rank != world.rank().value())
      told.push_back(running_node().send_active(rank, abort_handler, std::span{&status, 1},
                                                within(std::chrono::seconds{1})));
  static_cast<void>(wait_all(told));
}

} // namespace

void listen_for_aborts(const node& ours) {
  ours.set_handler(abort_handler, [](rank, std::span<const std::byte> status) {
    ::_exit(status.size() == 1 ? std::to_integer<int>(status[0]) : 1);
  });
}

void ignore_aborts(const node& ours) {
  ours.set_handler(abort_handler, nullptr);
}

void abort_process(int status, std::string_view why, abort_scope scope) {
  const auto& world = this_process().world;
  const auto line =
      world ? fmt::format("rank {}: {}\n", world->rank().value(), why) : fmt::format("{}\n", why);
  std::fflush(stdout);
  std::fputs(line.c_str(), stderr);
  std::fflush(stderr);
  // The exit status is never 0, which a launcher would take for success.
  const auto code = static_cast<std::uint8_t>(status % 256 == 0 ? 1 : status);
  if (scope == abort_scope::job && !abort_through_launcher(code) &&
      this_process().node_phase == lifecycle::running)
    ask_all_to_exit(*world, code);
  // Other threads still run, so nothing is destroyed.
  ::_exit(code);
}

} // namespace tutti::detail::mpi
