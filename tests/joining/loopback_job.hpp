#pragma once

#include "runtime/base/os.hpp"
#include "support/checks.hpp"
#include "support/child_process.hpp"

#include <tutti/tutti.hpp>

#include <gmock/gmock.h>

#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>

#include <netinet/in.h>
#include <sys/socket.h>

namespace tutti::test {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::Not;

using choices = std::map<std::string, std::string>;

inline const std::string the_secret = "correct-horse-battery-staple";

/// A port on loopback that is kept from others, and jobs that meet there.
class loopback_job {
public:
  explicit loopback_job(int size, choices common = {}) : common_(std::move(common)) {
    const int on = 1;
    socklen_t length = sizeof name_;
    // With this option, and since it does not listen, rank 0 can have the port too.
    ::setsockopt(held_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    EXPECT_EQ(::bind(held_.get(), reinterpret_cast<sockaddr*>(&name_), length), 0);
    ::getsockname(held_.get(), reinterpret_cast<sockaddr*>(&name_), &length);
    common_.insert({{"address", address()},
                    {"size", std::to_string(size)},
                    {"secret", the_secret},
                    {"start_timeout", "30s"}});
  }

  std::string port() const { return std::to_string(ntohs(name_.sin_port)); }
  std::string address() const { return "127.0.0.1:" + port(); }

  /// A bare connection to the port, or none if nobody listens there.
  detail::unique_fd call() const {
    detail::unique_fd socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&name_), sizeof name_) != 0)
      return {};
    return socket;
  }

  /// A negative `rank` is "any".
  result<node> start(int rank, choices more = {}) const {
    settings values;
    for (const auto& [name, value] : all_for(rank, std::move(more)))
      EXPECT_OK(values.set(name, value));
    return node::start(values);
  }

  std::future<result<node>> start_aside(int rank, const choices& more = {}) const {
    return std::async(std::launch::async, [this, rank, more] { return start(rank, more); });
  }

  std::vector<node> start_all() const {
    std::vector<std::future<result<node>>> pending(std::stoi(common_.at("size")));
    for (int rank = 0; rank < std::ssize(pending); ++rank)
      pending[rank] = start_aside(rank);
    std::vector<node> all;
    for (auto& each : pending)
      all.push_back(each.get().value());
    return all;
  }

  /// The same settings for another process.
  child_options variables(int rank, choices more = {}) const {
    child_options made;
    for (const auto& [name, value] : all_for(rank, std::move(more))) {
      std::string variable = "TUTTI_";
      for (const char each : name)
        variable += static_cast<char>(std::toupper(each));
      made.environment[variable] = value;
    }
    return made;
  }

private:
  choices all_for(int rank, choices more) const {
    more.insert(common_.begin(), common_.end());
    more["rank"] = rank < 0 ? "any" : std::to_string(rank);
    return more;
  }

  detail::unique_fd held_{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_in name_{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  choices common_;
};

/// Follows a node's membership changes, and keeps the last of each rank.
class observer {
public:
  explicit observer(const node& of) {
    of.on_membership([seen = seen_](const membership_change& change) {
      const std::lock_guard lock{seen->changing};
      seen->last[change.who.rank.value()] = change;
      seen->changed.notify_all();
    });
    // Of a process that ends before the handler is in place, it hears nothing.
    EXPECT_TRUE(sees_that([](const auto& last) { return !last.empty(); }));
  }

  [[nodiscard]] bool sees(membership_change::kind what, process who) const {
    return sees_that([&](const auto& last) {
      const auto found = last.find(who.rank.value());
      return found != last.end() && found->second.what == what && found->second.who == who;
    });
  }

  template <class Condition>
  [[nodiscard]] bool sees_that(Condition holds) const {
    std::unique_lock lock{seen_->changing};
    return seen_->changed.wait_for(lock, 30s, [&] { return holds(seen_->last); });
  }

private:
  struct history {
    std::mutex changing;
    std::condition_variable changed;
    std::map<int, membership_change> last;
  };

  std::shared_ptr<history> seen_ = std::make_shared<history>();
};

/// For what gives no signal.
template <class Condition>
[[nodiscard]] bool eventually(Condition holds) {
  for (int tries = 0; tries < 15'000; ++tries, std::this_thread::sleep_for(2ms))
    if (holds())
      return true;
  return false;
}

/// Whether an active message gets from one node to the other, under the sender's rank.
inline testing::AssertionResult talks_to(const node& from, const node& to) {
  to.set_handler(handler_id{1}, [](rank source, std::span<const std::byte> said) {
    EXPECT_EQ(source.value(), static_cast<int>(said.front()));
  });
  // The handler is in place once something that was posted after it has ended.
  EXPECT_FAILS(to.try_lookup(to.rank(), "nobody").wait(), errc::not_found);
  const bytes own{static_cast<std::byte>(from.rank().value())};
  return succeeded(from.send_active(to.rank(), handler_id{1}, own, within(30s)).wait());
}

} // namespace tutti::test
