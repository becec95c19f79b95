// Real ranks, each of which sends its own TCP connections through a relay on loopback.

#include "runtime/base/os.hpp"
#include "system/job.hpp"

#include <array>
#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include <netinet/in.h>
#include <poll.h>

extern "C" int __real_connect(int socket, const sockaddr* to, socklen_t size);

namespace tutti::test {
namespace {

using detail::unique_fd;

class wiretap {
public:
  static inline wiretap* installed = nullptr;
  std::atomic<bool> has_altered = false;

  /// Flips a bit of the byte at `altered_at`, in the first stream that gets so far.
  explicit wiretap(std::size_t altered_at = SIZE_MAX) : altered_at_(altered_at) {
    installed = this;
  }
  ~wiretap() { installed = nullptr; }

  /// Returns where to connect instead of `target`.
  sockaddr_in divert(const sockaddr_in& target) {
    unique_fd port{::socket(AF_INET, SOCK_STREAM, 0)};
    sockaddr_in own{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof own;
    EXPECT_EQ(::bind(port.get(), reinterpret_cast<sockaddr*>(&own), size), 0);
    ::listen(port.get(), 1);
    ::getsockname(port.get(), reinterpret_cast<sockaddr*>(&own), &size);
    relays_.emplace_back([this, target, port = std::move(port)] { relay(port, target); });
    return own;
  }

  /// How many bytes have passed, and how many streams have shown `text`.
  std::vector<long> findings(std::string_view text) {
    const std::lock_guard lock{mutex_};
    std::vector<long> found(2);
    for (const std::string& each : streams_) {
      found[0] += static_cast<long>(each.size());
      found[1] += each.find(text) != std::string::npos ? 1 : 0;
    }
    return found;
  }

private:
  void relay(const unique_fd& port, const sockaddr_in& target) {
    const unique_fd near{::accept(port.get(), nullptr, nullptr)};
    const unique_fd far{::socket(AF_INET, SOCK_STREAM, 0)};
    if (__real_connect(far.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) != 0)
      return;
    const std::jthread back{[&] { pass(far.get(), near.get()); }};
    pass(near.get(), far.get());
  }

  void pass(int from, int to) {
    std::unique_lock lock{mutex_};
    std::string& seen = streams_.emplace_back();
    lock.unlock();
    std::array<char, 16 << 10> piece;
    for (ssize_t got = 0; (got = ::recv(from, piece.data(), piece.size(), 0)) > 0;) {
      if (altered_at_ - seen.size() < static_cast<std::size_t>(got) && !has_altered.exchange(true))
        piece[altered_at_ - seen.size()] ^= 1;
      lock.lock();
      seen.append(piece.data(), got);
      lock.unlock();
      if (::send(to, piece.data(), got, MSG_NOSIGNAL) != got)
        break;
    }
    ::shutdown(to, SHUT_WR);
  }

  std::size_t altered_at_;
  std::mutex mutex_;
  std::list<std::string> streams_;
  std::list<std::jthread> relays_;
};

job over_tcp(bool tls) {
  return {.variables = {{"TUTTI_TRANSPORTS", "tcp"}, {"TUTTI_TLS", tls ? "true" : "false"}}};
}

constexpr std::string_view confidence = "a private matter;";

std::string confidences(std::size_t count) {
  std::string text;
  while (count-- > 0)
    text += confidence;
  return text;
}

void overhear(const job& plan, bool tls) {
  run_processes(plan, [tls] {
    wiretap tap;
    const auto self = node::start().value();
    const auto world = communicator::world(self);
    const rank peer = 1 - self.rank().value();
    for (const std::size_t count : {1, 1000, 100'000}) {
      const auto text = confidences(count);
      auto sent = world.send(peer, label, text);
      EXPECT_TRUE(world.receive(peer, label, std::string(text.size(), ' ')).wait().value().data ==
                  text);
      EXPECT_OK(sent.wait());
    }
    ASSERT_OK(world.barrier().wait());
    const auto found = world.allreduce(tap.findings(confidence), sum).wait().value();
    EXPECT_GT(found[0], static_cast<long>(2 * 100'000 * confidence.size()));
    // A connection that is made again carries some of the text once more.
    EXPECT_EQ(std::min(found[1], 2L), tls ? 0 : 2);
  });
}

TEST(a_wiretap, reads_everything_without_tls) {
  overhear(over_tcp(false), false);
}

TEST(a_wiretap, reads_nothing_with_tls) {
  overhear(over_tcp(true), true);
}

TEST(a_wiretap, reads_nothing_between_hosts_by_default) {
  if (const auto why = no_namespaces())
    GTEST_SKIP() << *why;
  // The relay would wait long at a decoy address, which a second rail would try.
  overhear({.variables = {{"TUTTI_RAILS", "1"}},
            .around_launcher = {"unshare", "-rnm", TUTTI_SOURCE_DIR "/tests/system/hosts.sh", "4"},
            .around_rank = {"sh", "-c", R"(exec ip netns exec "h$TUTTI_RANK" "$@")", "sh"}},
           true);
}

TEST(a_wiretap, that_alters_one_bit_changes_nothing_that_is_received) {
  run_processes(over_tcp(true), [] {
    wiretap tap{500'000};
    const auto self = node::start().value();
    const auto world = communicator::world(self);
    const auto data = pattern(1 << 20, 1);
    if (self.rank() == 0)
      EXPECT_TRUE(same(world.receive(1, label, bytes(data.size())).wait().value().data, data));
    else
      EXPECT_OK(world.send(0, label, data).wait());
    // If the receiver dials the next connection, its tap alters that too.
    EXPECT_GE(world.allreduce(std::vector{tap.has_altered ? 1 : 0}, sum).wait().value().front(), 1);
  });
}

TEST(a_job, in_which_only_one_rank_has_tls_does_not_start) {
  run_processes({}, [] {
    auto values = settings::from_environment().value();
    ASSERT_OK(values.set("tls", std::string_view{std::getenv("TUTTI_RANK")} == "1" ? "on" : "off"));
    EXPECT_FAILS(node::start(values), errc::incompatible, "tls");
  });
}

} // namespace
} // namespace tutti::test

extern "C" int __wrap_connect(int socket, const sockaddr* to, socklen_t size) {
  auto* tap = tutti::test::wiretap::installed;
  if (tap == nullptr || to->sa_family != AF_INET)
    return __real_connect(socket, to, size);
  const auto relay = tap->divert(*reinterpret_cast<const sockaddr_in*>(to));
  return __real_connect(socket, reinterpret_cast<const sockaddr*>(&relay), sizeof relay);
}
