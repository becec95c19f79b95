// What a TCP connection lets a caller do before it has proved the secret.

#include "security/tcp_host.hpp"
#include "transports/sockets/stream_record.hpp"

#include <malloc.h>

namespace tutti::test {
namespace {

TEST(an_unproven_caller, is_hung_up_on_as_soon_as_it_announces_a_large_frame_or_a_put) {
  for (const tcp::record claim :
       {tcp::record{.size = max_unproven_frame + 1}, {.size = 1, .kind = tcp::record::type::put}}) {
    rig world;
    tcp_host server{world, {.tls = tls_mode::off}};
    server.trusting = false;
    const auto socket = say(world, server, bytes_of(claim));
    ASSERT_TRUE(world.step_until([&] { return server.hung_up(); }));
    EXPECT_THAT(server.connections[0].log.cause, HasSubstr("does not speak"));
  }
}

TEST(an_unproven_caller, may_send_large_frames_right_behind_its_proof) {
  struct convinced final : channel_sink {
    void on_frame(frame&& arrived) override { sizes.push_back(arrived.payload().size()); }
    void on_closed(std::string cause) override { ADD_FAILURE() << cause; }
    bool trusts_peer() const override { return !sizes.empty(); }
    std::vector<std::size_t> sizes;
  } sink;
  rig world;
  tcp_host server{world, {}};
  tcp_host caller{world, {}};
  server.port->on_accept([&](auto made) { server.keep(std::move(made)).chan->deliver_to(&sink); });
  caller.call(server.route()).chan->send_short({}, pattern(tcp::max_frame, 1));
  ASSERT_TRUE(world.step_until([&] { return sink.sizes.size() == 2; }));
  EXPECT_EQ(sink.sizes[1], tcp::max_frame);
}

TEST(an_unproven_caller, costs_little_memory_while_it_dawdles) {
  SKIP_UNDER_SANITIZERS();
  constexpr std::size_t callers = 100;
  for (const bool tls : {false, true}) {
    rig world;
    tcp_host server{world, {.tls = tls ? tls_mode::on : tls_mode::off}};
    server.trusting = false;
    // The longest first record that is allowed, but for its last byte.
    bytes opening(max_unproven_frame + 4);
    const tcp::record plain{.size = max_unproven_frame};
    std::memcpy(opening.data(), &plain, sizeof plain);
    if (tls)
      std::memcpy(opening.data(), "\x16\x03\x01\x04\x00\x01\x00\x03\xfc", 9);
    std::vector<unique_fd> sockets;
    const auto before = ::mallinfo2().uordblks;
    while (sockets.size() < callers)
      sockets.push_back(say(world, server, opening));
    ASSERT_TRUE(world.step_until([&] { return server.connections.size() == callers; }));
    world.step();
    world.step();
    EXPECT_FALSE(server.hung_up());
    EXPECT_LT(::mallinfo2().uordblks - before, callers * (8 << 10));
  }
}

TEST(an_unproven_caller, cannot_have_tls_set_memory_aside_for_a_long_greeting) {
  rig world;
  tcp_host server{world, {.tls = tls_mode::on}};
  const std::string_view opening{"\x16\x03\x01\x00\x04\x01\x02\x00\x00", 9};
  const auto socket = say(world, server, std::as_bytes(std::span{opening}));
  EXPECT_TRUE(world.step_until([&] { return server.hung_up(); }));
}

} // namespace
} // namespace tutti::test
