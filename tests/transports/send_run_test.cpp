// When TCP lets the kernel hold frames back, so that they share packets.

#include "transports/pair_of_ends.hpp"

#include <filesystem>

#include <netinet/in.h>
#include <netinet/tcp.h>

namespace tutti::test {
namespace {

int connections_with_nagle() {
  int found = 0;
  for (const auto& each : std::filesystem::directory_iterator{"/proc/self/fd"}) {
    tcp_info info{};
    int no_delay = 1;
    socklen_t sizes[] = {sizeof info, sizeof no_delay};
    const int socket = std::stoi(each.path().filename());
    if (::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &sizes[0]) == 0 &&
        info.tcpi_state == TCP_ESTABLISHED &&
        ::getsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &no_delay, &sizes[1]) == 0)
      found += no_delay == 0 ? 1 : 0;
  }
  return found;
}

struct a_send_run : testing::Test, pair_of_ends {
  static constexpr std::size_t rounds = 24;

  a_send_run() : pair_of_ends("tcp") {
    far_transport->on_accept([this](std::unique_ptr<channel> chan) {
      other_far = std::move(chan);
      other_far->deliver_to(&other_far_log);
    });
    other =
        near_transport->dial(near_transport->routes(far_transport->address(), true).at(0)).value();
    other->deliver_to(&other_log);
    other->send_short({}, {});
    EXPECT_TRUE(world.step_until([&] { return !other_far_log.headers.empty(); }));
  }

  /// Steps the sender only as long as it takes to write the frame.
  void send_and_wait(channel& to) {
    if (to.send_short({}, payload) == send_status::posted)
      near_loop.step();
  }

  const bytes payload = pattern(2000, 1);
  recorder other_log;
  recorder other_far_log;
  std::unique_ptr<channel> other;
  std::unique_ptr<channel> other_far;
};

TEST_F(a_send_run, may_go_to_several_peers_and_ends_at_the_first_wait) {
  for (std::size_t i = 0; i < rounds; ++i) {
    send_and_wait(*near);
    send_and_wait(*other);
  }
  EXPECT_EQ(connections_with_nagle(), 2);
  near_loop.step();
  EXPECT_EQ(connections_with_nagle(), 0);
  ASSERT_TRUE(receive(rounds));
  EXPECT_EQ(far_log.payloads, std::vector(rounds, payload));
}

TEST_F(a_send_run, does_not_begin_if_the_sender_waits_between_its_frames) {
  for (std::size_t i = 0; i < rounds; ++i) {
    send_and_wait(*near);
    EXPECT_EQ(connections_with_nagle(), 0);
    near_loop.step();
  }
}

} // namespace
} // namespace tutti::test
