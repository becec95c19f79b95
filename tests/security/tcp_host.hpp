#pragma once

#include "transports/rig.hpp"
#include "transports/sockets/address.hpp"
#include "transports/sockets/tcp_socket.hpp"

#include <gmock/gmock.h>

#include <sys/socket.h>

namespace tutti::test {

using testing::HasSubstr;

/// One TCP transport, which keeps the channels that it makes and what they report.
struct station {
  struct line {
    recorder log;
    std::unique_ptr<channel> way;
  };

  station(rig& world, config values, std::string_view secret = "secret") {
    values.transports = {"tcp"};
    port = std::move(
        open_transports(world.add_poller(), values, reach::this_host, secret).value().front());
    port->on_accept([this](std::unique_ptr<channel> made) { keep(std::move(made)); });
  }

  /// What a process dials that knows this one to be on its host.
  std::string route() const { return port->routes(port->address(), true).at(0); }

  /// HOST:PORT, as a user would give it.
  std::string address() const { return tcp::routes_to(port->address(), true).at(0); }

  /// Dials, and sends one frame.
  line& call(const std::string& to) {
    line& made = keep(port->dial(to).value());
    made.way->send_short({.tag = 1}, pattern(20, 1));
    return made;
  }

  line& keep(std::unique_ptr<channel> made) {
    line& kept = lines.emplace_back();
    kept.log.trusting = trusting;
    kept.way = std::move(made);
    kept.way->deliver_to(&kept.log);
    return kept;
  }

  bool heard() const { return !lines.empty() && !lines.back().log.headers.empty(); }
  bool hung_up() const { return !lines.empty() && lines.back().log.closed; }

  std::unique_ptr<transport> port;
  std::deque<line> lines;
  bool trusting = true;
};

/// Connects a bare socket, and sends all of `data`.
inline unique_fd say(rig& world, const station& to, byte_view data) {
  auto socket = tcp::connect_to(to.address()).value();
  EXPECT_TRUE(world.step_until([&] {
    data = data.subspan(
        std::max<ssize_t>(::send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL), 0));
    return data.empty();
  }));
  return socket;
}

} // namespace tutti::test
