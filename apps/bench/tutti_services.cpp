#include "tutti_services.hpp"

#include "actor_rows.hpp"
#include "memory.hpp"
#include "tutti_backend.hpp"

#include <tutti/tutti.hpp>

#include <csignal>

namespace bench {

namespace {

using namespace std::chrono_literals;
using steady = std::chrono::steady_clock;

constexpr int subscribers = 100;

caf::behavior entity(const tutti::activation&) {
  return {[](caf::get_atom, serial number) { return number; },
          [](caf::ping_atom) { return std::int32_t{::getpid()}; }};
}

/// A barrier in which this thread sleeps, and leaves the polling to the workers.
void meet(const tutti::communicator& world) {
  const auto passed = std::make_shared<std::binary_semaphore>(0);
  world.barrier().then([passed] { passed->release(); },
                       [](const tutti::error& why) { fail(why.message()); });
  passed->acquire();
}

double time_request(caf::actor_system& system, const requester::exchange& begin) {
  const auto spawn = [&](const auto&... args) { return system.spawn<requester>(args...); };
  return time_requesters(system, spawn, {}, "actor_request", begin);
}

/// Each request makes its handle anew, as a service does.
double time_entity(caf::actor_system& system, const tutti::entity_set<>& all,
                   const std::string& key) {
  return time_request(
      system, [all, key](requester& self) { self.ask_of(all[key], caf::get_atom_v, self.next++); });
}

/// Checks each number, and tells the `collector` of the last of each burst.
caf::behavior subscriber(caf::event_based_actor* self, const caf::actor& collector) {
  self->link_to(collector);
  return {[=, expected = serial{0}](serial number) mutable {
            check_serial(number, expected++);
            if (expected % window == 0)
              self->send(collector, number);
          },
          [](const tutti::topic_notice&) { fail("a subscriber has missed messages"); }};
}

/// Answers a burst once all subscribers have had it.
caf::behavior collector(caf::event_based_actor* self) {
  const auto sender = std::make_shared<caf::actor>();
  return {[sender](caf::put_atom, const caf::actor& given) { *sender = given; },
          [=, count = 0](serial number) mutable {
            if (++count % subscribers == 0)
              self->send(*sender, number);
          }};
}

double time_fan_out(const tutti::node& node, const tutti::communicator& world,
                    const std::string& row) {
  caf::actor_system& system = node.system();
  const auto cluster = tutti::cluster::of(node);
  const auto numbers = must(cluster.topic<serial>(row).wait());
  if (node.rank() == 1) {
    const auto gathering = system.spawn(collector);
    must(node.publish(row, gathering));
    for (int i = 0; i < subscribers; ++i) {
      const auto one = system.spawn(subscriber, gathering);
      must(numbers.subscribe(one, tutti::when_slow::hold_back).wait());
      must(node.join_group(row, one));
    }
  }
  meet(world);
  if (node.rank() != 0)
    return 0;
  const auto gathering = must(node.lookup(1, row).wait());
  const auto each = must(node.open_group(row, subscribers).wait()).members();
  const auto spawn = [&](const auto&... args) {
    auto made = system.spawn<requester>(args...);
    const caf::scoped_actor self{system};
    self->request(gathering, request_timeout, caf::put_atom_v, made)
        .receive([] {}, [](const caf::error& why) { fail(to_string(why)); });
    return made;
  };
  const auto burst = [=, by_sends = row != "topic_8B"](requester& self) {
    for (serial i = 0; i < window; ++i, ++self.next)
      if (!by_sends)
        static_cast<void>(numbers.publish(self.next));
      else
        for (const caf::actor& one : each)
          self.send(one, self.next);
  };
  const double nanoseconds = time_requesters(system, spawn, gathering, "actor_stream_8B", burst);
  caf::anon_send_exit(gathering, caf::exit_reason::user_shutdown);
  return nanoseconds;
}

std::string key_of(std::size_t number) {
  return "key-" + std::to_string(number);
}

/// Starts the entities whose numbers go from `first` up to `end`.
void start_entities(caf::actor_system& system, const tutti::entity_set<>& all, std::size_t first,
                    std::size_t end) {
  constexpr std::size_t at_once = 256;
  for (const caf::scoped_actor self{system}; first < end; first += at_once) {
    self->wait_for(system.spawn([&](caf::event_based_actor* asker) {
      for (serial i = first; i < std::min(first + at_once, end); ++i)
        asker->request(all[key_of(i)], request_timeout, caf::get_atom_v, i)
            .then([i](serial got) { check_serial(got, i); },
                  [](const caf::error& why) { fail(to_string(why)); });
    }));
  }
}

/// The resident bytes that `work` adds in all ranks together.
double bytes_added(const tutti::communicator& world, const std::function<void()>& work) {
  meet(world);
  const double before = memory_mib("VmRSS:") * (1 << 20);
  meet(world);
  work();
  meet(world);
  return must(world.allreduce(std::vector{memory_mib("VmRSS:") * (1 << 20) - before}, tutti::sum)
                  .wait())
      .front();
}

} // namespace

double time_service(const tutti::node& node, const std::string& row) {
  const auto world = tutti::communicator::world(node);
  double nanoseconds = 0;
  if (row == "entity_request") {
    const auto cluster = tutti::cluster::of(node, {node.rank() == 1 ? "host" : "guest"});
    const auto all = must(cluster.entities(row, entity, {.role = "host"}).wait());
    nanoseconds = node.rank() == 0 ? time_entity(node.system(), all, key_of(0)) : 0;
  } else {
    nanoseconds = time_fan_out(node, world, row);
  }
  meet(world);
  return nanoseconds;
}

void lose_a_member(tutti::node& node, std::size_t entities) {
  caf::actor_system& system = node.system();
  const auto world = tutti::communicator::world(node);
  const auto cluster = tutti::cluster::of(node);
  const auto all = must(cluster.entities("entity", entity, {.idle = 1h}).wait());
  const auto pids =
      must(world.allreduce(std::vector{node.rank() == 3 ? ::getpid() : 0}, tutti::sum).wait());
  must(node.publish("actor", system.spawn(entity, tutti::activation{})));

  // Of an entity's memory, that of a plain actor with the same behaviour is not Tutti's.
  const std::size_t sample = entities / 16;
  std::vector<caf::actor> plain(node.rank() == 0 ? sample : 0);
  const double plain_bytes = bytes_added(world, [&] {
    for (caf::actor& each : plain)
      ask_and_wait<std::int32_t>(system, each = system.spawn(entity, tutti::activation{}),
                                 caf::ping_atom_v);
  });
  const std::size_t share = entities / 4;
  const auto first = share * node.rank().value();
  const double entity_bytes =
      bytes_added(world, [&] { start_entities(system, all, first, first + share); });

  if (node.rank() == 0) {
    std::size_t number = 0;
    while (ask_and_wait<std::int32_t>(system, all[key_of(number)], caf::ping_atom_v) !=
           pids.front())
      ++number;
    const auto actor = must(node.lookup(3, "actor").wait());
    const double to_actor = time_request(
        system, [actor](requester& self) { self.ask_of(actor, caf::get_atom_v, self.next++); });
    const double to_entity = time_entity(system, all, key_of(number));
    const auto killed = steady::now();
    ::kill(pids.front(), SIGKILL);
    while (ask_and_wait<std::int32_t>(system, tutti::retrying(all[key_of(number)], request_timeout),
                                      caf::ping_atom_v) == pids.front()) {
    }
    const std::chrono::duration<double, std::nano> failover = steady::now() - killed;
    std::printf("{\"failover\": %.0f, \"entity_request\": %.0f, \"actor_request\": %.0f, "
                "\"own_bytes\": %.0f}\n",
                failover.count(), to_entity, to_actor,
                entity_bytes / static_cast<double>(4 * share) -
                    plain_bytes / static_cast<double>(sample));
    std::fflush(stdout);
    for (const int other : {1, 2})
      caf::anon_send_exit(must(node.lookup(other, "actor").wait()),
                          caf::exit_reason::user_shutdown);
  } else {
    caf::scoped_actor {
      system
    } -> wait_for(must(node.lookup(node.rank(), "actor").wait()));
  }
}

} // namespace bench
