#pragma once

// Several nodes in one process, for tests. This header needs no test framework; `testing.hpp` has
// the fixture for GoogleTest.

#include <tutti/tutti.hpp>

#include <caf/expected.hpp>

namespace tutti::testing {

/// How a `cluster` is set up.
struct options {
  /// For every node. Those of start-up, transports and threads have no effect.
  tutti::settings settings;

  /// Sees the configuration of each node's actor system, as in `prepare<my_types>(config)`.
  std::function<void(caf::actor_system_config&)> configure;

  /// The least time that a frame takes between two nodes.
  std::chrono::nanoseconds latency{0};
  /// A frame takes up to this much longer, at random.
  std::chrono::nanoseconds jitter = std::chrono::microseconds{20};

  /// How much virtual time all blocking waits together may take before the test counts as hung.
  std::chrono::nanoseconds wait_limit = std::chrono::minutes{10};
};

/// What becomes of the packets that meet a cut.
enum class packets : std::uint8_t {
  /// They vanish. TCP repeats them ever more rarely, so traffic resumes a while after the healing.
  dropped,
  /// A firewall answers them, which resets connections and refuses new ones.
  rejected,
};

/// The nodes of a job, each with an actor system, on a simulated network. All run on the caller's
/// thread in virtual time, and only inside `run_for`, `run_until`, `ask`, and the `wait` or `test`
/// of a request. One seed gives one history. A rank that is out of range is a `std::out_of_range`.
class cluster {
public:
  /// Starts that many nodes. The seed decides all delays, and the order in which actors run.
  cluster(int nodes, std::uint64_t seed, const options& chosen = {});
  cluster(const cluster&) = delete;
  cluster& operator=(const cluster&) = delete;

  /// Kills the actors that are left, and stops the nodes.
  ~cluster();

  /// One more than the highest rank, with those that were killed.
  int size() const;
  /// The latest node of that rank.
  tutti::node& node(rank of);
  /// That node's communicator of all ranks.
  const communicator& world(rank of);
  /// That node's actor system, in which a test spawns its actors.
  caf::actor_system& system(rank of) { return node(of).system(); }

  // -- Coming and going. Each runs until it is done. A node that cannot join is a `runtime_error`.
  // --

  /// Kills that rank's node if it runs, and has a new one rejoin. That has a new actor system, and
  /// the old one's faulty links.
  tutti::node& restart(rank again);

  /// Has a new node join, with the lowest free rank.
  tutti::node& add();

  /// Calls `tutti::cluster::drain` on that node, and waits until it has stopped.
  result<void> drain(rank leaver);

  /// Connects a client, in an actor system of its own, to the nodes that serve clients. It tries
  /// them in turn, beginning with the next after the last client's. The address does not matter.
  result<client> connect(const client_options& chosen);

  // -- Time ---------------------------------------------------------------------------------------

  /// The virtual time since the start.
  std::chrono::nanoseconds now() const;

  /// Steps all nodes for that much virtual time.
  void run_for(std::chrono::nanoseconds time);

  /// Steps all nodes until `done`. Returns false if `limit` passes first.
  [[nodiscard]] bool run_until(const std::function<bool()>& done,
                               std::chrono::nanoseconds limit = std::chrono::minutes{1});

  /// Has an actor on rank `from` make a request, and runs until the answer comes. After a minute
  /// without one, the error is `caf::sec::request_timeout`.
  template <class Answer = void, class Handle, class... Ts>
  caf::expected<Answer> ask(rank from, const Handle& whom, Ts... question) {
    return ask_in<Answer>(system(from), whom, std::move(question)...);
  }

  /// The same from a client.
  template <class Answer = void, class Handle, class... Ts>
  caf::expected<Answer> ask(const client& from, const Handle& whom, Ts... question) {
    return ask_in<Answer>(from.system(), whom, std::move(question)...);
  }

  /// Whether `wait_limit` has passed. The nodes have then been stopped, to end the wait.
  bool hung() const;

  // -- Faults -------------------------------------------------------------------------------------

  /// As SIGKILL does to a process: its actors run no more, and its peers find it gone at once.
  void kill(rank victim);

  /// As SIGSTOP does: its peers notice only its silence.
  void pause(rank victim);
  /// As SIGCONT does.
  void resume(rank victim);

  /// The same three for a client.
  void kill(const client& victim);
  /// See above.
  void pause(const client& victim);
  /// See above.
  void resume(const client& victim);

  /// Nothing passes between these ranks and all others. Clients still reach both sides.
  void partition(const std::vector<rank>& side, packets effect = packets::dropped);

  /// Nothing passes between a rank of `one` and a rank of `other`.
  void cut(const std::vector<rank>& one, const std::vector<rank>& other,
           packets effect = packets::dropped);

  /// Nothing passes that way. As that holds for acknowledgements too, the other way soon stalls.
  void cut_one_way(const std::vector<rank>& from, const std::vector<rank>& to,
                   packets effect = packets::dropped);

  /// Cuts for `down` and heals for `up`, over and over. Both must be positive.
  void flap(const std::vector<rank>& one, const std::vector<rank>& other,
            std::chrono::nanoseconds down, std::chrono::nanoseconds up,
            packets effect = packets::dropped);

  /// Each frame that way takes `extra` longer, and up to `jitter` more. Neither may be negative.
  void delay(const std::vector<rank>& from, const std::vector<rank>& to,
             std::chrono::nanoseconds extra, std::chrono::nanoseconds jitter = {});

  /// Resets the connections between them once. Frames on their way are lost, and the two ends
  /// notice at different moments.
  void reset(const std::vector<rank>& one, const std::vector<rank>& other);

  /// Ends all partitions, cuts, flapping and delays.
  void heal();

private:
  struct state;

  template <class Answer, class Handle, class... Ts>
  caf::expected<Answer> ask_in(caf::actor_system& asker, const Handle& whom, Ts... question);

  int index_of(rank given) const;
  int index_of(const client& given) const;
  std::vector<int> indices_of(const std::vector<rank>& given) const;

  std::unique_ptr<state> state_;
};

template <class Answer, class Handle, class... Ts>
caf::expected<Answer> cluster::ask_in(caf::actor_system& asker, const Handle& whom,
                                      Ts... question) {
  const auto answer = std::make_shared<std::optional<caf::expected<Answer>>>();
  asker.spawn([=, ... question = std::move(question)](caf::event_based_actor* self) {
#if TUTTI_CAF_1
    auto asked = self->mail(question...).request(whom, caf::infinite);
#else
    auto asked = self->request(whom, caf::infinite, question...);
#endif
    const auto refused = [answer](caf::error& why) { answer->emplace(std::move(why)); };
    if constexpr (std::is_void_v<Answer>)
      std::move(asked).then([answer] { answer->emplace(); }, refused);
    else
      std::move(asked).then([answer](Answer& got) { answer->emplace(std::move(got)); }, refused);
  });
  if (!run_until([&] { return answer->has_value(); }))
    return caf::make_error(caf::sec::request_timeout);
  return std::move(**answer);
}

} // namespace tutti::testing
