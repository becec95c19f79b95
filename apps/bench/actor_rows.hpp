#pragma once

// The actors of the actor rows, which are the same over Tutti and over CAF's I/O module.

#include "driver.hpp"

#include <caf/all.hpp>

#include <ctime>
#include <functional>
#include <semaphore>

namespace bench {

/// Each message has its number, which its receiver checks.
using serial = std::uint64_t;

struct order {
  serial number = 0;
  std::string customer;
  std::vector<double> prices;
};

#if CAF_VERSION_MAJOR >= 1
template <class Inspector>
bool inspect(Inspector& f, order& x) {
  return f.object(x).fields(f.field("number", x.number), f.field("customer", x.customer),
                            f.field("prices", x.prices));
}
#else
template <class Inspector>
typename Inspector::result_type inspect(Inspector& f, order& x) {
  return f(x.number, x.customer, x.prices);
}
#endif

} // namespace bench

CAF_BEGIN_TYPE_ID_BLOCK(actor_rows, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(actor_rows, (bench::order))
#if CAF_VERSION_MAJOR >= 1
CAF_ADD_TYPE_ID(actor_rows, (std::vector<char>))
#endif
CAF_END_TYPE_ID_BLOCK(actor_rows)

namespace bench {

inline constexpr std::chrono::seconds request_timeout{10};
inline constexpr int pairs_of_actors = 100;

inline void check_serial(serial got, serial expected) {
  if (got != expected) [[unlikely]]
    fail("message " + std::to_string(got) + " came in place of " + std::to_string(expected));
}

inline std::int64_t cpu_nanoseconds() {
  timespec used{};
  ::clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  return used.tv_sec * 1'000'000'000 + used.tv_nsec;
}

inline bool is_pinned(const std::string& row) {
  return row == "actor_latency_8B" || row == "actor_stream_8B";
}

inline serial burst_of(const std::string& row) {
  return row == "actor_stream_8B" ? window : 1;
}

/// Writes a number to both ends of a payload.
inline void stamp(std::span<std::byte> payload, serial number) {
  std::memcpy(payload.data(), &number, sizeof number);
  std::memcpy(payload.last(sizeof number).data(), &number, sizeof number);
}

inline serial stamp_of(std::span<const std::byte> payload) {
  std::array<serial, 2> ends{};
  std::memcpy(ends.data(), payload.data(), sizeof(serial));
  std::memcpy(&ends[1], payload.last(sizeof(serial)).data(), sizeof(serial));
  check_serial(ends[1], ends[0]);
  return ends[0];
}

/// Answers each message with its number. Of plain numbers, it answers the last of each burst.
inline caf::behavior responder(caf::event_based_actor* self, serial burst) {
  return {[=, expected = serial{0}](serial number) mutable {
            check_serial(number, expected++);
            if (expected % burst == 0)
              self->send(caf::actor_cast<caf::actor>(self->current_sender()), number);
          },
          [](caf::get_atom, serial number) { return number; },
          [](const order& given) {
            check_serial(static_cast<serial>(given.prices.back()), given.number);
            return given.number;
          },
          [](const std::vector<char>& given) { return stamp_of(std::as_bytes(std::span{given})); },
          [=](caf::spawn_atom) { return self->spawn<caf::linked>(responder, burst); },
          [](caf::tick_atom) { return cpu_nanoseconds(); }};
}

/// The sending side of a row. When it is told a count, it makes that many exchanges, one after
/// another, and then calls `done`.
class requester : public caf::event_based_actor {
public:
  /// Begins one exchange. Its answer goes to `on_answer`.
  using exchange = std::function<void(requester&)>;

  requester(caf::actor_config& config, caf::actor to, exchange begin, std::function<void()> done)
      : event_based_actor(config), peer(std::move(to)), begin_(std::move(begin)),
        done_(std::move(done)) {}

  template <class... Ts>
  void ask(Ts&&... question) {
    ask_of(peer, std::forward<Ts>(question)...);
  }

  template <class... Ts>
  void ask_of(const caf::actor& whom, Ts&&... question) {
    request(whom, request_timeout, std::forward<Ts>(question)...)
        .then([this](serial answer) { on_answer(answer); },
              [](const caf::error& why) { fail("a request failed: " + to_string(why)); });
  }

  caf::behavior make_behavior() override {
    return {[this](serial answer) { on_answer(answer); },
            [this](caf::tick_atom) { ask(caf::get_atom_v, next++); },
            [this](std::int64_t exchanges) {
              left_ = exchanges;
              go_on();
            }};
  }

  const caf::actor peer;
  serial next = 0;

private:
  void on_answer(serial answer) {
    check_serial(answer + 1, next);
    go_on();
  }

  void go_on() { left_-- == 0 ? done_() : begin_(*this); }

  exchange begin_;
  std::function<void()> done_;
  std::int64_t left_ = 0;
};

inline requester::exchange exchange_of(const std::string& row) {
  if (row == "actor_request")
    return [](requester& self) { self.ask(caf::get_atom_v, self.next++); };
  if (row == "actor_100_to_100")
    return [](requester& self) {
      const serial number = self.next++;
      self.ask(order{number, "a name of a customer of 32 bytes",
                     std::vector<double>(16, static_cast<double>(number))});
    };
  if (row == "actor_vector_64KiB")
    return [](requester& self) {
      std::vector<char> payload(64 << 10, 'x');
      stamp(std::as_writable_bytes(std::span{payload}), self.next++);
      self.ask(std::move(payload));
    };
  if (row == "actor_cpu_1000_a_second")
    return [](requester& self) {
      using namespace std::chrono;
      const auto now = steady_clock::now();
      self.delayed_send(&self, ceil<milliseconds>(now) - now, caf::tick_atom_v);
    };
  return [burst = burst_of(row)](requester& self) {
    for (serial i = 0; i < burst; ++i)
      self.send(self.peer, self.next++);
  };
}

template <class Answer>
Answer ask_and_wait(caf::actor_system& system, const caf::actor& peer, auto question) {
  Answer answer{};
  const caf::scoped_actor self{system};
  self->request(peer, request_timeout, question)
      .receive([&](Answer got) { answer = std::move(got); },
               [](const caf::error& why) { fail("a request failed: " + to_string(why)); });
  return answer;
}

/// Nanoseconds for a request and its answer. For the rows of 8 bytes they are for half of that, or
/// for one message of a stream, and for the CPU row they are those of both processes' CPUs. `spawn`
/// starts a `requester` with the arguments that it is given.
double time_requesters(caf::actor_system& system, auto spawn, const caf::actor& peer,
                       const std::string& row, const requester::exchange& begin) {
  const auto done = std::make_shared<std::counting_semaphore<>>(0);
  const std::function<void()> tell{[done] { done->release(); }};
  std::vector<caf::actor> all{spawn(peer, begin, tell)};
  while (row == "actor_100_to_100" && all.size() < pairs_of_actors)
    all.push_back(spawn(ask_and_wait<caf::actor>(system, peer, caf::spawn_atom_v), begin, tell));
  const auto time_batch = [&](std::uint64_t steps) {
    const auto start = std::chrono::steady_clock::now();
    for (const caf::actor& each : all)
      caf::anon_send(each, static_cast<std::int64_t>(steps));
    for (std::size_t i = 0; i < all.size(); ++i)
      done->acquire();
    return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  };
  const auto cpu_of_both = [&] {
    return static_cast<double>(ask_and_wait<std::int64_t>(system, peer, caf::tick_atom_v) +
                               cpu_nanoseconds());
  };
  time_batch(1);
  double nanoseconds = 0;
  if (constexpr std::uint64_t requests = 300; row == "actor_cpu_1000_a_second") {
    const double before = cpu_of_both();
    time_batch(requests);
    nanoseconds = (cpu_of_both() - before) / requests;
  } else {
    const auto parts = row.starts_with("actor_latency") ? 2 : burst_of(row) * all.size();
    nanoseconds = median_step(time_batch) / static_cast<double>(parts);
  }
  for (const caf::actor& each : all)
    caf::anon_send_exit(each, caf::exit_reason::user_shutdown);
  return nanoseconds;
}

} // namespace bench
