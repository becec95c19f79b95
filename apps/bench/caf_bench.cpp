// The actor rows over CAF's own I/O module, at the best settings known for each: two processes on
// loopback. Usage: caf-bench ROW

#include "actor_rows.hpp"

#include <caf/io/middleman.hpp>

#include <csignal>

#include <sys/prctl.h>
#include <sys/wait.h>

namespace {

struct best_config : caf::actor_system_config {
  explicit best_config(bool for_latency) {
#if CAF_VERSION_MAJOR >= 1
    caf::core::init_global_meta_objects();
    caf::io::middleman::init_global_meta_objects();
    set("caf.middleman.workers", 0);
    set("caf.scheduler.policy", for_latency ? "sharing" : "stealing");
#else
    set("middleman.workers", 0);
    set("scheduler.policy", for_latency ? caf::atom("sharing") : caf::atom("stealing"));
#endif
    load<caf::io::middleman>();
  }
};

[[noreturn]] void answer(bench::serial burst, int port_pipe) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  best_config config{burst == 1};
  caf::actor_system system{config};
  const auto responding = system.spawn(bench::responder, burst);
  const auto port = system.middleman().publish(responding, 0, "127.0.0.1");
  if (!port || ::write(port_pipe, &*port, sizeof *port) != sizeof *port)
    bench::fail("cannot publish the actor");
  for (;;)
    ::pause();
}

} // namespace

int main(int argc, char** argv) {
  const std::string row = argc == 2 ? argv[1] : "";
  if (std::ranges::find(bench::actor_rows, row) == bench::actor_rows.end())
    bench::fail("give one actor row");
  const auto burst = bench::burst_of(row);
  std::array<int, 2> ends{};
  const pid_t child = ::pipe(ends.data()) == 0 ? ::fork() : -1;
  if (child == 0)
    answer(burst, ends[1]);
  ::close(ends[1]);
  std::uint16_t port = 0;
  if (child < 0 || ::read(ends[0], &port, sizeof port) != sizeof port)
    bench::fail("the answering process did not start");

  best_config config{burst == 1};
  caf::actor_system system{config};
  const auto peer = system.middleman().remote_actor("127.0.0.1", port);
  if (!peer)
    bench::fail("cannot connect: " + to_string(peer.error()));
  const auto spawn = [&](auto body, const auto&... args) { return system.spawn(body, args...); };
  std::printf("{\"%s\": %f}\n", row.c_str(), bench::time_requester(spawn, *peer, burst));
  std::fflush(stdout);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  std::_Exit(EXIT_SUCCESS);
}
