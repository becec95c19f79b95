// The settings `ports` and `interface`.

#include "security/tcp_host.hpp"

namespace tutti::test {
namespace {

// An address of its own keeps each test's ports apart from all others'.
std::string own_address() {
  const auto id = static_cast<unsigned>(::getpid());
  return "127." + std::to_string(1 + (id >> 16)) + '.' + std::to_string(id >> 8 & 255) + '.' +
         std::to_string(id & 255);
}

result<void> try_to_open(const config& values) {
  rig world;
  return open_transports(world.add_poller(), values, reach::this_host).map([](auto&&) {});
}

TEST(ports, the_first_free_one_is_taken_and_then_there_is_an_error) {
  rig world;
  const config values{.ports = {20'117, 20'118}, .interface = own_address()};
  const tcp_host first{world, values};
  const tcp_host second{world, values};
  EXPECT_EQ(first.address(), own_address() + ":20117");
  EXPECT_EQ(second.address(), own_address() + ":20118");
  EXPECT_FAILS(try_to_open(values), errc::start_failed,
               "ports 20117 to 20118 of " + own_address() + ": all in use");
}

TEST(ports, one_that_was_just_closed_can_be_listened_on_again) {
  rig world;
  const config values{.ports = {20'119, 20'119}, .interface = own_address()};
  tcp_host caller{world, {}};
  for (int i = 0; i < 2; ++i) {
    tcp_host server{world, values};
    caller.call(server.route());
    ASSERT_TRUE(world.step_until([&] { return server.heard(); }));
  }
}

TEST(ports, a_suspended_transport_refuses_callers_and_resumes_at_its_address) {
  rig world;
  tcp_host server{world, {.interface = own_address()}};
  tcp_host caller{world, {}};
  caller.call(server.route());
  ASSERT_TRUE(world.step_until([&] { return server.heard(); }));
  server.connections.clear();
  server.port->suspend();
  world.step();
  caller.call(server.route());
  ASSERT_TRUE(world.step_until([&] { return caller.hung_up(); }));
  ASSERT_OK(server.port->resume());
  caller.call(server.route());
  EXPECT_TRUE(world.step_until([&] { return server.heard(); }));
}

TEST(interface, is_all_that_is_listened_on_and_advertised) {
  rig world;
  const tcp_host server{world, {.ports = {20'120, 20'120}, .interface = own_address()}};
  EXPECT_THAT(server.port->routes(server.port->address(), true),
              testing::ElementsAre(own_address() + ":20120 (this host)"));
  const auto socket = tcp::listen_for(reach::other_hosts, {.interface = own_address()}).value();
  EXPECT_EQ(tcp::routes_to(socket.address, true).size(), 1U);
  std::array<unsigned char, sizeof(sockaddr_storage)> name{};
  socklen_t size = name.size();
  ::getsockname(socket.socket.get(), reinterpret_cast<sockaddr*>(name.data()), &size);
  EXPECT_EQ(name[4], 127) << "it is not bound to the address";
}

TEST(interface, may_be_a_name) {
  rig world;
  EXPECT_THAT((tcp_host{world, {.interface = "lo"}}.route()), testing::StartsWith("127.0.0.1:"));
}

TEST(interface, that_this_host_lacks_is_an_error_that_lists_those_it_has) {
  for (const std::string wanted : {"nonesuch0", "192.0.2.77"}) {
    const auto opened = try_to_open({.interface = wanted});
    EXPECT_FAILS(opened, errc::start_failed, "the setting interface is '" + wanted + "'");
    EXPECT_FAILS(opened, errc::start_failed, "lo (127.0.0.1)");
  }
}

} // namespace
} // namespace tutti::test
