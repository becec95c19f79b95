// A rank for `tutti top`, `tutti dump` and `--trace` to look at. Its argument says what it does.

#include <tutti/tutti.hpp>

#include <caf/scoped_actor.hpp>

#include <csignal>
#include <cstdio>
#include <string_view>

#include <unistd.h>

namespace {

using tutti::communicator;
using tutti::tag;

void say_ready(const communicator& world) {
  std::printf("rank %d is %d\n", world.rank().value(), ::getpid());
  std::fflush(stdout);
}

/// Rank 0 gets the tag wrong, so 0 and 1 wait for each other, and the rest for them.
void deadlock(const communicator& world) {
  int value = 0;
  if (world.rank() == 0)
    world.send(1, tag{8}, std::vector{1}).wait().value();
  auto stuck = world.rank().value() < 2
                   ? world.receive(1 - world.rank().value(), tag{7}, std::span{&value, 1})
                   : world.receive(0, tag{9}, std::span{&value, 1});
  say_ready(world);
  static_cast<void>(stuck.wait());
}

/// The last rank stays away from a barrier, and is quiesced if `asleep`.
void straggle(const tutti::node& self, const communicator& world, bool asleep) {
  if (world.rank() != world.size() - 1) {
    auto stuck = world.barrier();
    say_ready(world);
    static_cast<void>(stuck.wait());
    return;
  }
  if (asleep && !self.quiesce().wait())
    return;
  say_ready(world);
  ::pause();
}

/// Rank 0 stops with a send that rank 1 never receives.
void linger(tutti::node& self, const communicator& world) {
  if (world.rank() != 0) {
    say_ready(world);
    ::pause();
    return;
  }
  const auto unwanted = world.send_synchronous(1, tag{4}, std::vector{1});
  say_ready(world);
  static_cast<void>(self.stop());
}

caf::behavior order_book(caf::event_based_actor* self) {
  return {[](caf::add_atom, int price) { return price; },
          [self, unanswered = caf::response_promise{}](caf::get_atom) mutable {
            unanswered = self->make_response_promise();
          }};
}

/// Rank 0 has an order taken by an actor of rank 1. If `stuck`, it then asks what is never
/// answered.
void trade(const tutti::node& self, const communicator& world, bool stuck) {
  const caf::scoped_actor trader{self.system()};
  const auto book = self.system().spawn(order_book);
  if (!self.publish("order-book", book) || !self.publish("\"tr\u00e4der\"", caf::actor{trader}))
    std::exit(1);
  if (world.rank() == 0) {
    const auto remote = self.lookup(1, "order-book").wait().value();
    const auto fail = [](const caf::error&) { std::exit(1); };
    trader->request(remote, caf::infinite, caf::add_atom_v, 5).receive([](int) {}, fail);
    if (stuck) {
      auto pending = trader->request(remote, caf::infinite, caf::get_atom_v);
      say_ready(world);
      std::move(pending).receive([](int) {}, fail);
    }
  } else if (stuck) {
    say_ready(world);
  }
  static_cast<void>(world.barrier().wait());
  trader->send_exit(book, caf::exit_reason::user_shutdown);
}

/// Each rank always has a receive posted from the one before it, which makes a cycle.
bool pass_round(const communicator& world) {
  const int size = world.size();
  const int self = world.rank().value();
  auto got = world.receive((self + size - 1) % size, tag{3}, std::vector<char>(1000));
  ::usleep(2000);
  return world.send((self + 1) % size, tag{3}, std::vector<char>(1000)).wait() && got.wait() &&
         world.allreduce(std::vector<int>(50'000), tutti::sum).wait();
}

} // namespace

int main(int argc, char** argv) {
  const std::string_view part = argc > 1 ? argv[1] : "";
  // No test takes that long, and none leaves us behind.
  ::alarm(100);
  auto self = tutti::node::start().value();
  const auto world = communicator::world(self);
  if (part != "idle" && !world.barrier().wait())
    return 1;
  if (part == "deadlock") {
    deadlock(world);
  } else if (part == "straggle" || part == "quiesce") {
    straggle(self, world, part == "quiesce");
  } else if (part == "linger") {
    linger(self, world);
  } else if (part == "trade" || part == "stuck trade") {
    trade(self, world, part != "trade");
  } else if (part == "idle") {
    say_ready(world);
    ::pause();
  } else if (part == "work") {
    say_ready(world);
    while (pass_round(world)) {
    }
  } else if (part == "two pollers") {
    const auto other = world.duplicate(tutti::poller_id{1}).wait().value();
    return pass_round(world) && pass_round(other) ? 0 : 1;
  } else {
    for (int round = 0; round < 10 && pass_round(world); ++round)
      if (part == "die" && round == 7 && world.rank() == 1)
        ::raise(SIGKILL);
  }
}
