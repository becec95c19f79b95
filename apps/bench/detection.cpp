// Measures how soon a receive fails after its sender is killed, and after it is frozen. Run it on
// three ranks of one host with `--on-failure continue`; rank 0 prints one JSON object.

#include "payload.hpp"
#include "tutti_backend.hpp"

#include <chrono>
#include <csignal>

#include <unistd.h>

namespace {

using namespace bench;
using std::chrono::steady_clock;

constexpr tutti::tag never_sent{1};

double seconds_to_error(const tutti::communicator& world, tutti::rank victim, pid_t pid,
                        int signal) {
  auto receive = world.receive(victim, never_sent, std::vector<std::byte>{});
  must(world.flush(victim).wait());
  const auto start = steady_clock::now();
  ::kill(pid, signal);
  const auto outcome = receive.wait();
  const std::chrono::duration<double> taken = steady_clock::now() - start;
  ::kill(pid, SIGKILL);
  if (outcome || outcome.error().code() != tutti::errc::peer_died)
    fail("the receive did not end with the peer's death");
  return taken.count();
}

} // namespace

int main() {
  auto node = must(tutti::node::start());
  const auto world = tutti::communicator::world(node);
  if (world.size() != 3)
    fail("tutti-detection needs 3 ranks: tutti run -n 3 --on-failure continue tutti-detection");
  std::vector<pid_t> pids(3);
  must(world.gather(0, std::vector{::getpid()}, pids).wait());
  if (world.rank() != 0)
    must(world.probe(0, never_sent).wait());
  const double killed = seconds_to_error(world, 1, pids[1], SIGKILL);
  const double frozen = seconds_to_error(world, 2, pids[2], SIGSTOP);
  std::printf("{\"kill_to_error_ms\": %.2f, \"freeze_to_error_s\": %.2f}\n", killed * 1000, frozen);
}
