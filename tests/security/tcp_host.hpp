#pragma once

#include "transports/rig.hpp"
#include "transports/sockets/address.hpp"
#include "transports/sockets/tcp_socket.hpp"

#include <gmock/gmock.h>

#include <sys/socket.h>

namespace tutti::test {

using testing::HasSubstr;

/// One TCP transport, which keeps the channels that it makes and what they report.
struct tcp_host {
  struct connection {
    recorder log;
    std::unique_ptr<channel> chan;
  };

  tcp_host(rig& world, config values, std::string_view secret = "secret") {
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
  connection& call(const std::string& to) {
    connection& made = keep(port->dial(to).value());
    made.chan->send_short({.tag = 1}, pattern(20, 1));
    return made;
  }

  connection& keep(std::unique_ptr<channel> made) {
    connection& kept = connections.emplace_back();
    kept.log.trusting = trusting;
    kept.chan = std::move(made);
    kept.chan->deliver_to(&kept.log);
    return kept;
  }

  bool heard() const { return !connections.empty() && !connections.back().log.headers.empty(); }
  bool hung_up() const { return !connections.empty() && connections.back().log.closed; }

  std::unique_ptr<transport> port;
  std::deque<connection> connections;
  bool trusting = true;
};

/// Connects a bare socket, and sends all of `data`.
inline unique_fd say(rig& world, const tcp_host& to, byte_view data) {
  auto socket = tcp::connect_to(to.address()).value();
  EXPECT_TRUE(world.step_until([&] {
    data = data.subspan(
        std::max<ssize_t>(::send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL), 0));
    return data.empty();
  }));
  return socket;
}

} // namespace tutti::test
