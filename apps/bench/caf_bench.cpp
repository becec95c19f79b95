// The actor rows over CAF's own I/O module: two processes on loopback. The rows of 8 bytes have the
// best settings known for each, and the others CAF's defaults. Usage: caf-bench ROW

#include "actor_rows.hpp"

#include <caf/io/middleman.hpp>

#include <csignal>

#include <sys/prctl.h>
#include <sys/wait.h>

namespace {

struct row_config : caf::actor_system_config {
  explicit row_config(const std::string& row) {
    const bool for_latency = bench::burst_of(row) == 1;
#if CAF_VERSION_MAJOR >= 1
    caf::core::init_global_meta_objects();
    caf::io::middleman::init_global_meta_objects();
    caf::init_global_meta_objects<caf::id_block::actor_rows>();
    if (row.find("_8B") != std::string::npos)
      set("caf.middleman.workers", 0)
          .set("caf.scheduler.policy", for_latency ? "sharing" : "stealing");
#else
    add_message_types<caf::id_block::actor_rows>();
    if (row.find("_8B") != std::string::npos)
      set("middleman.workers", 0)
          .set("scheduler.policy", for_latency ? caf::atom("sharing") : caf::atom("stealing"));
#endif
    load<caf::io::middleman>();
  }
};

[[noreturn]] void answer(const std::string& row, int port_pipe) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  row_config config{row};
  caf::actor_system system{config};
  const auto responding = system.spawn(bench::responder, bench::burst_of(row));
  const auto port = system.middleman().publish(responding, 0, "127.0.0.1");
  if (!port || ::write(port_pipe, &*port, sizeof *port) != sizeof *port)
    bench::fail("cannot publish the actor");
  for (;;)
    ::pause();
}

} // namespace

int main(int argc, char** argv) {
  const std::string row = argc == 2 ? argv[1] : "";
  if (std::ranges::find(bench::actor_rows, row) == bench::actor_rows.end() ||
      !row.starts_with("actor_") || row.starts_with("actor_shared"))
    bench::fail("give one actor row, but none of shared buffers or of services");
  std::array<int, 2> ends{};
  const pid_t child = ::pipe(ends.data()) == 0 ? ::fork() : -1;
  if (child == 0)
    answer(row, ends[1]);
  ::close(ends[1]);
  std::uint16_t port = 0;
  if (child < 0 || ::read(ends[0], &port, sizeof port) != sizeof port)
    bench::fail("the answering process did not start");

  row_config config{row};
  caf::actor_system system{config};
  const auto peer = system.middleman().remote_actor("127.0.0.1", port);
  if (!peer)
    bench::fail("cannot connect: " + to_string(peer.error()));
  const auto spawn = [&](const auto&... args) { return system.spawn<bench::requester>(args...); };
  std::printf("{\"%s\": %f}\n", row.c_str(),
              bench::time_requesters(system, spawn, *peer, row, bench::exchange_of(row)));
  std::fflush(stdout);
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  std::_Exit(EXIT_SUCCESS);
}
