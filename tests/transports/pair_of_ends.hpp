#pragma once

#include "transports/rig.hpp"

namespace tutti::test {

/// Two transports and a channel between them.
struct pair_of_ends {
  /// How far the constructor takes the channel.
  enum class state : std::uint8_t { accepted, open, greeted };

  explicit pair_of_ends(const std::string& name, std::uint64_t seed = 1,
                        state reached = state::greeted)
      : world(seed), near_transport(world.open(name, near_loop, 0)),
        far_transport(world.open(name, far_loop, 1)) {
    far_transport->on_accept([this](std::unique_ptr<channel> chan) {
      far = std::move(chan);
      far->deliver_to(&far_log);
    });
    near =
        near_transport->dial(near_transport->routes(far_transport->address(), true).at(0)).value();
    near->deliver_to(&near_log);
    EXPECT_TRUE(world.step_until([&] { return far != nullptr; }));
    if (reached == state::accepted)
      return;
    // A fabric has a handshake of its own, before which it has no rail.
    EXPECT_TRUE(world.step_until([&] { return near->rails() != 0 || near_log.closed; }));
    for (int i = 0; i < 4; ++i)
      world.step();
    if (reached == state::greeted && (name == "mock" || name == fabric_under_test()))
      greet();
  }

  /// A fabric's library connects on first use, which in a job is the handshake.
  void greet() {
    for (const auto& [from, log] : {std::pair{near.get(), &far_log}, {far.get(), &near_log}}) {
      from->send_short({}, {});
      EXPECT_TRUE(world.step_until([heard = log] { return !heard->headers.empty(); }));
      log->headers.clear();
      log->payloads.clear();
    }
    EXPECT_TRUE(world.step_until(
        [&] { return near_log.sent == near->posted() && far_log.sent == far->posted(); }));
  }

  /// Sends in whichever way the size allows, and waits for room as told.
  void send(const frame_header& header, const bytes& payload) {
    while (try_send(header, payload) == send_status::no_resource) {
      near_log.room = false;
      ASSERT_TRUE(world.step_until([&] { return near_log.room; }));
    }
  }

  send_status try_send(const frame_header& header, const bytes& payload) const {
    return payload.size() <= near->limits().max_short && header.tag % 2 == 0
               ? near->send_short(header, payload)
               : near->send_packed(header, payload.size(), copy_of(payload));
  }

  bool receive(std::size_t count) {
    return world.step_until([&] { return far_log.headers.size() >= count; });
  }

  rig world;
  poller& near_loop = world.add_poller();
  poller& far_loop = world.add_poller();
  std::unique_ptr<transport> near_transport;
  std::unique_ptr<transport> far_transport;
  std::unique_ptr<channel> near;
  std::unique_ptr<channel> far;
  recorder near_log;
  recorder far_log;
};

} // namespace tutti::test
