// Which connections are inside TLS when the user says nothing, and how those end.

#include "security/tcp_host.hpp"
#include "transports/sockets/stream_record.hpp"

namespace tutti::test {
namespace {

/// A bare listening socket, in the place of a peer or of a tunnel's near end.
struct bare_listener {
  /// What the next caller says first.
  bytes overhear(rig& world) {
    bytes heard(sizeof(tcp::record));
    EXPECT_TRUE(world.step_until([&] {
      if (!caller)
        caller = unique_fd{::accept4(port.socket.get(), nullptr, nullptr, SOCK_NONBLOCK)};
      return ::recv(caller.get(), heard.data(), heard.size(), MSG_PEEK) == std::ssize(heard);
    }));
    return heard;
  }

  tcp::listening port = tcp::listen_for(reach::this_host, {}).value();
  unique_fd caller;
};

TEST(by_default, an_address_that_was_given_is_called_inside_tls_however_local_it_looks) {
  rig world;
  tcp_host caller{world, {}};
  bare_listener tunnel;
  caller.call(tcp::routes_to(tunnel.port.address, true).at(0));
  EXPECT_TRUE(tcp::starts_like_tls(tunnel.overhear(world)));
}

TEST(by_default, a_process_of_this_host_is_called_without_tls) {
  rig world;
  tcp_host caller{world, {}};
  bare_listener peer;
  caller.call(caller.port->routes(peer.port.address, true).at(0));
  EXPECT_EQ(tcp::record_at(peer.overhear(world)).kind, tcp::record::type::same_host);
}

TEST(by_default, one_port_takes_both_kinds_of_call) {
  rig world;
  tcp_host server{world, {}};
  tcp_host caller{world, {}};
  for (const std::string& route : {server.route(), server.address()}) {
    const auto before = server.connections.size();
    caller.call(route);
    ASSERT_TRUE(
        world.step_until([&] { return server.connections.size() > before && server.heard(); }));
    server.connections.back().chan->send_short({}, {});
    ASSERT_TRUE(world.step_until([&] { return caller.heard(); }));
  }
}

TEST(by_default, a_plain_call_from_another_host_is_refused_even_over_loopback) {
  const std::array from_afar{tcp::same_host_record(1), tcp::record{}};
  const std::array unnamed{tcp::record{}, tcp::record{}};
  const std::array with_tls_off{tcp::record{.size = sizeof(tcp::record)}, tcp::record{}};
  for (const auto& opening : {from_afar, unnamed, with_tls_off}) {
    rig world;
    tcp_host server{world, {}};
    const auto socket = say(world, server, bytes_of(opening));
    ASSERT_TRUE(world.step_until([&] { return server.hung_up(); }));
    EXPECT_FALSE(server.heard());
    EXPECT_THAT(server.connections[0].log.cause, HasSubstr("the setting tls"));
  }
}

struct a_tls_connection : testing::Test {
  void SetUp() override {
    caller.call(server.address());
    ASSERT_TRUE(world.step_until([&] { return server.heard(); }));
  }

  close_reason ending() {
    EXPECT_TRUE(world.step_until([&] { return caller.hung_up(); }));
    return caller.connections.back().chan->why_closed();
  }

  rig world;
  tcp_host server{world, {}};
  tcp_host caller{world, {}};
};

TEST_F(a_tls_connection, is_hung_up_by_a_close_without_a_farewell) {
  server.connections.clear();
  EXPECT_EQ(ending(), close_reason::hung_up);
}

TEST_F(a_tls_connection, is_reset_by_an_abort_even_if_a_write_meets_that_first) {
  server.connections[0].chan->abort();
  server.connections.clear();
  caller.connections[0].chan->send_short({}, pattern(20, 1));
  EXPECT_EQ(ending(), close_reason::reset);
}

TEST_F(a_tls_connection, is_refused_where_nothing_listens) {
  server.port->suspend();
  world.step();
  caller.call(server.address());
  EXPECT_EQ(ending(), close_reason::refused);
}

} // namespace
} // namespace tutti::test
