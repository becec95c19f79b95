#pragma once

#include "remote/test_actors.hpp"
#include "system/job.hpp"

#include <tutti/remote.hpp>

#include <gmock/gmock.h>

namespace tutti::test {

using namespace std::chrono_literals;

/// Only a test that fails waits this long.
inline constexpr std::chrono::seconds reply_timeout{30};

/// One rank of a test, with a blocking actor to drive the others.
class test_rank {
public:
  /// `adjust` sees the configuration before the system is made.
  explicit test_rank(const std::function<void(caf::actor_system_config&)>& adjust = {});

  /// In a job of one, every rank is 0.
  rank rank_for(int wanted) const { return wanted % node.size(); }

  caf::actor spawn_on(int wanted) const;

  /// The answer to a request. An error fails the test.
  template <class Answer = caf::ok_atom, class Handle, class... Ts>
  Answer ask(const Handle& whom, Ts&&... question) {
    Answer answer{};
    self->request(whom, reply_timeout, std::forward<Ts>(question)...)
        .receive([&](Answer& got) { answer = std::move(got); },
                 [](const caf::error& why) { ADD_FAILURE() << to_string(why); });
    return answer;
  }

  /// The error that a request ends with.
  caf::error error_of(const caf::actor& whom, caf::message question);

  /// The next message, which must be a `T`.
  template <class T>
  T next() {
    T got{};
    self->receive([&](T& value) { got = std::move(value); },
                  caf::after(reply_timeout) >> [] { ADD_FAILURE() << "no message came"; });
    return got;
  }

  /// Waits for the down message of a monitored actor.
  caf::error down_of(const caf::actor_addr& whom);

  /// Whether any message waits.
  bool has_message();

  /// Has `sleeper` consume nothing more, until `wake` is called with what this returns.
  caf::actor put_to_sleep(const caf::actor& sleeper, int gate_rank);
  void wake(const caf::actor& gate);

  /// Asks `gate` until it has made that many promises.
  void await_promises(const caf::actor& gate, int count);

  /// One of the courier's counters, here or on another rank.
  std::int64_t counter(const std::string& name, int on_rank = 0);
  void await_counter(const std::string& name, int on_rank, std::int64_t value);

private:
  struct configuration : caf::actor_system_config {
    explicit configuration(const std::function<void(caf::actor_system_config&)>& adjust);
  } config_;

public:
  caf::actor_system system{config_};
  tutti::node node = node::start(system).value();
  communicator world = communicator::world(node);
  caf::scoped_actor self{system};
};

/// Rank 0 runs `body`, while the others serve until it has stopped or sends them a tagged message.
void drive_from_rank_0(const job& plan, const std::function<void(test_rank&)>& body,
                       const std::function<void(caf::actor_system_config&)>& adjust = {});

/// 0, 1, 2 and so on.
std::vector<int> numbers(int count);

caf::error reason(const std::string& text);

/// Whether `why` has the code `code`, and `text` in what it says.
testing::AssertionResult says(const caf::error& why, const caf::error& code,
                              std::string_view text = "");

/// For tests that hold over shared memory and TCP.
struct between_processes : over_every_route {
  static std::vector<route> routes();
};

} // namespace tutti::test
