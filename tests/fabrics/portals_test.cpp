// Overflow buffers and flow control, on the plug-in's own ports and the reference library.

#include "runtime/plugins/plugin.hpp"
#include "transports/rig.hpp"

#ifdef TUTTI_HAS_PORTALS
#include "runtime/base/os.hpp"

#include <dlfcn.h>
#include <netinet/in.h>
#include <portals4.h>

namespace tutti::test {
namespace {

using plugin::event;

/// What the library has told the plug-in.
struct {
  std::map<ptl_event_kind_t, int> events;
  int refusals = 0;
  bool drops_next = false;
} library;

struct portals : testing::Test {
  static plugin::port_list open() {
    ::setenv("PTL_IFACE_NAME", "lo", 1);
    return load_plugin<plugin::transport>("portals", {}).value()->open({}).value();
  }

  portals() { library = {}; }

  /// Each message is its number, over and over.
  void send(std::size_t count, std::size_t words) {
    for (std::size_t i = 0; i < count; ++i) {
      const auto& message = messages.emplace_back(words, messages.size());
      ASSERT_EQ(peer->send(std::as_bytes(std::span{message}), nullptr, requests.emplace_back()),
                send_status::posted);
    }
  }

  void poll_sender() {
    for (const event& each : sender[0]->poll())
      finished += each.kind == event::type::finished ? 1 : (ADD_FAILURE() << each.cause(), 0);
  }

  void poll_receiver() {
    for (const event& each : receiver[0]->poll()) {
      ASSERT_EQ(each.kind, event::type::message) << each.cause();
      std::uint64_t number = 0;
      std::memcpy(&number, each.data.data(), sizeof number);
      ASSERT_TRUE(same(each.data, std::as_bytes(std::span{messages.at(number)})));
      arrivals.push_back(number);
    }
  }

  bool poll_until(bool receives, function_ref<bool()> done) {
    return world.step_until([&] {
      poll_sender();
      if (receives)
        poll_receiver();
      return done();
    });
  }

  void expect_each_once() {
    ASSERT_TRUE(poll_until(
        true, [&] { return finished == messages.size() && arrivals.size() >= messages.size(); }));
    poll_receiver();
    EXPECT_EQ(arrivals.size(), messages.size());
    EXPECT_EQ(std::set(arrivals.begin(), arrivals.end()).size(), messages.size());
  }

  rig world;
  std::deque<std::vector<std::uint64_t>> messages;
  std::deque<plugin::request_context> requests;
  plugin::port_list sender = open();
  plugin::port_list receiver = open();
  std::unique_ptr<plugin::peer> peer = sender[0]->connect(receiver[0]->traits().address).value();
  std::size_t finished = 0;
  std::vector<std::uint64_t> arrivals;
};

TEST_F(portals, overflow_buffers_unlink_and_are_appended_again) {
  send(1000, 2000);
  expect_each_once();
  EXPECT_GE(library.events[PTL_EVENT_AUTO_UNLINK], 14);
  EXPECT_GE(library.events[PTL_EVENT_AUTO_FREE], 14);
}

TEST_F(portals, what_overruns_the_buffers_is_sent_again_and_comes_once) {
  send(600, 2000);
  ASSERT_TRUE(poll_until(false, [] { return library.refusals > 20; }));
  EXPECT_LT(finished, messages.size());
  expect_each_once();
  EXPECT_GT(library.events[PTL_EVENT_PT_DISABLED], 0);
}

TEST_F(portals, what_overruns_an_event_queue_is_sent_again_and_comes_once) {
  send(5000, 1);
  ASSERT_TRUE(poll_until(false, [] { return library.refusals > 20; }));
  expect_each_once();
  EXPECT_EQ(library.events[PTL_EVENT_AUTO_UNLINK], 0);
}

TEST_F(portals, control_messages_pass_the_data_that_came_before_them) {
  send(40, 1000);
  send(1, 1);
  ASSERT_TRUE(poll_until(false, [&] { return finished == messages.size(); }));
  poll_receiver();
  EXPECT_EQ(arrivals.at(0), 40U);
}

TEST_F(portals, a_peer_that_never_answers_holds_up_nobody) {
  // The reference library's number for a process is its UDP port, which follows the host's number.
  const unique_fd silent{::socket(AF_INET, SOCK_DGRAM, 0)};
  sockaddr_in place{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof place;
  ASSERT_EQ(::bind(silent.get(), reinterpret_cast<sockaddr*>(&place), size), 0);
  ASSERT_EQ(::getsockname(silent.get(), reinterpret_cast<sockaddr*>(&place), &size), 0);
  const ptl_pid_t process = ntohs(place.sin_port);
  std::string address = receiver[0]->traits().address;
  std::memcpy(&address[sizeof(ptl_nid_t)], &process, sizeof process);

  plugin::request_context unanswered;
  const auto gone = sender[0]->connect(address).value();
  ASSERT_EQ(gone->send(std::as_bytes(std::span{"hello"}), nullptr, unanswered),
            send_status::posted);
  std::byte greeting{};
  ASSERT_TRUE(
      poll_until(true, [&] { return ::recv(silent.get(), &greeting, 1, MSG_DONTWAIT) > 0; }));
  send(10, 1);
  expect_each_once();
}

TEST_F(portals, a_dropped_event_is_reported) {
  library.drops_next = true;
  const auto events = receiver[0]->poll();
  ASSERT_EQ(events.size(), 1U);
  EXPECT_EQ(events[0].kind, event::type::broken);
  EXPECT_EQ(events[0].cause(), "Portals has dropped an event");
}

} // namespace
} // namespace tutti::test

[[gnu::visibility("default")]] int PtlEQGet(ptl_handle_eq_t queue, ptl_event_t* next) {
  using tutti::test::library;
  static const auto real = reinterpret_cast<decltype(&PtlEQGet)>(
      ::dlsym(::dlopen("libportals.so.4", RTLD_NOW | RTLD_NOLOAD), "PtlEQGet"));
  if (std::exchange(library.drops_next, false))
    return PTL_EQ_DROPPED;
  const int code = real(queue, next);
  if (code == PTL_OK) {
    ++library.events[next->type];
    library.refusals += next->type == PTL_EVENT_ACK && next->ni_fail_type == PTL_NI_PT_DISABLED;
  }
  return code;
}
#else
TEST(portals, and_all_suites_over_it) {
  GTEST_SKIP() << "portals4.h was not found: set TUTTI_PORTALS_PREFIX";
}
#endif
