#include "remote/test_actors.hpp"

#include <tutti/remote.hpp>

#include <csignal>

namespace tutti::test {

calculator::behavior_type make_calculator(int bias) {
  return {[bias](caf::add_atom, int a, int b) { return a + b + bias; },
          [](caf::sub_atom, int a, int b) { return a - b; }};
}

caf::behavior test_actor::make_behavior() {
  // A value in answer to a plain send would go back as a message.
  const auto done = [this] {
    if (current_mailbox_element()->mid.is_request())
      make_response_promise().deliver(caf::ok_atom_v);
  };
  return {
      [this](int number) { noted_.push_back(number); },
      [this](int number, const buffer&) { noted_.push_back(number); },
      [this](caf::get_atom) { return noted_; },
      [](caf::add_atom, int a, int b) { return a + b; },
      [](const record& given) { return given; },
      [this](caf::forward_atom, const caf::actor& next, const caf::message& contents) {
        make_response_promise().delegate(next, caf::message{contents});
      },
      [this](caf::open_atom) { promises_.push_back(make_response_promise()); },
      [this](caf::ping_atom) { return static_cast<int>(promises_.size()); },
      [this](caf::close_atom, int answer) {
        for (auto& each : std::exchange(promises_, {}))
          each.deliver(answer);
      },
      [this, done](caf::put_atom, const caf::actor& other) {
        kept_ = other;
        done();
      },
      [this](caf::receive_atom) { return kept_; },
      [this, done](caf::link_atom, const caf::actor& other) {
        link_to(other);
        done();
      },
      [this, done](caf::unlink_atom, const caf::actor& other) {
        unlink_from(other);
        done();
      },
      [this, done](caf::idle_atom, const caf::actor& gate) {
        request(gate, caf::infinite, caf::open_atom_v).await([](int) {});
        done();
      },
      [this](caf::publish_atom, const caf::actor& to, int count, int size) {
        const buffer bulk{byte_count(size)};
        for (int i = 0; i < count; ++i)
          i % 1000 == 999 ? send(to, i, bulk) : send(to, i);
        quit();
      },
      [this](caf::leave_atom, const caf::error& reason) { quit(reason); },
      [](caf::delete_atom) { ::raise(SIGKILL); },
  };
}

void register_test_actors(caf::actor_system_config& config) {
  prepare<caf::id_block::test_actors>(config);
  config.add_actor_type<test_actor>("test_actor");
  config.add_actor_type("calculator", make_calculator);
}

} // namespace tutti::test
