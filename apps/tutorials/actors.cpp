// The program of docs/tutorials/distributed-actors.md: every rank adds to a counter on rank 0.

#include "counter.hpp"

#include <tutti/tutti.hpp>

#include <iostream>

using namespace std::chrono_literals;

int main() try {
  caf::actor_system_config config;
  tutti::prepare(config);
  caf::actor_system system{config};
  const auto node = tutti::node::start(system).value();

  if (node.rank() == 0 && !node.publish("counter", system.spawn(counter)))
    return 1;
  const caf::actor remote = node.lookup(0, "counter").wait().value(); // on every rank

  caf::scoped_actor self{system};
  self->request(remote, 10s, caf::add_atom_v, 1)
      .receive([](int total) { std::cout << "the counter is at " << total << '\n'; },
               [](const caf::error& why) { throw std::runtime_error{to_string(why)}; });

  // Rank 0 must stay until every rank has its answer.
  return tutti::communicator::world(node).barrier().wait() ? 0 : 1;
} catch (const std::exception& why) {
  std::cerr << why.what() << '\n';
  return 1;
}
