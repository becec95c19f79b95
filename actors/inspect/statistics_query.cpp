#include "actors/inspect/statistics_query.hpp"

#include "actors/core/pending.hpp"
#include "actors/node/node_core.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <unistd.h>

namespace tutti::detail {

/// Each actor is sent a share in it. It is complete when the last has let go, answering or not.
class statistics_query {
public:
  statistics_query(node_core& node, bool with_pending, std::function<void(snapshot)> then)
      : with_pending_(with_pending), then_(std::move(then)),
        labels_{{"rank", std::to_string(rank_of(node.self()))},
                {"poller", std::to_string(node.index())}} {
    const poller& loop = node.loop();
    found_.thread_waits = node.threads().has_waiter();
    found_.counters.push_back(
        {"poller",
         labels_,
         {{"steps", loop.steps()}, {"longest_step_ns", loop.longest_step().count()}}});
  }

  statistics_query(const statistics_query&) = delete;
  statistics_query& operator=(const statistics_query&) = delete;
  ~statistics_query() { then_(std::move(found_)); }

  void count(const pinned_actor& actor) {
    const std::string_view name = actor.name();
    counter_set set{std::string{name.substr(name.find('.') + 1)}, labels_};
    // A stage's counters are among its communicator's.
    if (set.part.starts_with("stage.") || set.part == "steward")
      return;
    for (const auto& [key, value] : actor.state()) {
      const auto* number = std::get_if<std::uint64_t>(&value);
      if (number == nullptr)
        continue;
      if (key == "peer" || key == "peer_incarnation" || key == "home" || key == set.part)
        set.labels[key] = std::to_string(*number);
      else
        set.values[key] = *number;
    }
    found_.counters.push_back(std::move(set));
  }

  /// Null if nobody wants to know.
  pending_list* pending() { return with_pending_ ? &pending_ : nullptr; }

private:
  bool with_pending_;
  std::function<void(snapshot)> then_;
  std::map<std::string, std::string> labels_;
  snapshot found_;
  pending_list pending_{found_};
};

void pinned_actor::answer(statistics_query& asker) {
  asker.count(*this);
  if (pending_list* out = asker.pending())
    list_pending(*out);
}

namespace {

/// How long `tutti top` and `tutti dump` wait for a poller beyond the first.
constexpr duration patience_with_pollers = std::chrono::milliseconds{500};

void ask_actors(node_core& node, bool with_pending, std::function<void(snapshot)> then) {
  const auto asker = std::make_shared<statistics_query>(node, with_pending, std::move(then));
  for (pinned_actor* each : node.list_actors())
    each->ask(asker);
}

/// The answers of a node's pollers. All but `add` needs the progress lock of the first.
class roll_call {
public:
  roll_call(node_core& first, duration patience, std::function<void(snapshot)> then)
      : self_(first.self()), answers_(first.pollers().size()), then_(std::move(then)) {
    first.loop().start(limit_, patience);
  }

  roll_call(const roll_call&) = delete;
  roll_call& operator=(const roll_call&) = delete;
  ~roll_call() { close(); }

  void add(std::size_t index, snapshot found) {
    const std::lock_guard lock{adding_};
    answers_[index] = std::move(found);
  }

private:
  void close() {
    if (then_)
      std::exchange(then_, nullptr)(merged());
  }

  snapshot merged() {
    const std::lock_guard lock{adding_};
    snapshot all;
    pending_list pending{all};
    for (std::size_t index = 0; index < answers_.size(); ++index)
      if (!answers_[index])
        pending.add({fmt::format("poller {}, which does not answer,", index),
                     "to let it run",
                     {self_},
                     pending_list::need::pollers});
    for (std::size_t index = 0; index < answers_.size(); ++index) {
      snapshot one = std::move(answers_[index]).value_or(snapshot{});
      all.thread_waits |= one.thread_waits;
      all.left_out += one.left_out;
      std::ranges::move(one.counters, std::back_inserter(all.counters));
      // Each poller numbers its own communicators.
      for (pending_operation& each : one.pending) {
        each.what += index != 0 ? fmt::format(" on poller {}", index) : "";
        pending.add(std::move(each));
      }
    }
    return all;
  }

  process_id self_;
  std::mutex adding_;
  std::vector<std::optional<snapshot>> answers_;
  std::function<void(snapshot)> then_;
  timer limit_{[this] { close(); }};
};

} // namespace

void take_statistics_query(node_core& node, bool with_pending, std::function<void(snapshot)> then,
                           duration patience) {
  if (node.pollers().size() == 1)
    return ask_actors(node, with_pending, std::move(then));
  // The last poller to let go hands it back to the first.
  const std::shared_ptr<roll_call> call{
      new roll_call{node, patience, std::move(then)}, [&threads = node.threads()](roll_call* over) {
        threads.submit({[](void* it) { delete static_cast<roll_call*>(it); }, over});
      }};
  for (node_core* each : node.pollers())
    each->visit([call, with_pending](node_core& there) {
      ask_actors(there, with_pending, [call, index = there.index()](snapshot found) {
        call->add(index, std::move(found));
      });
    });
}

void answer_survey(node_core& node, const admission::survey& asked,
                   std::weak_ptr<join_session> visitor) {
  admission::account made{.who = node.self(), .pid = static_cast<std::uint32_t>(::getpid())};
  std::string all;
  for (std::size_t rank = 0; rank < node.peers().size(); ++rank)
    if (auto known = node.peers().at(rank))
      all += made.records.emplace_back(std::move(*known)).encode();
  made.digest = static_cast<std::uint64_t>(host_id_of(all));
  if (made.digest == asked.digest)
    made.records.clear();
  take_statistics_query(
      node, asked.with_pending,
      [made = std::move(made), visitor = std::move(visitor)](snapshot found) mutable {
        made.state = std::move(found);
        // No list on the wire is longer.
        made.state.counters.resize(std::min(made.state.counters.size(), most_ranks));
        if (const auto line = visitor.lock())
          line->send(admission::message{std::move(made)});
      },
      patience_with_pollers);
}

namespace {

/// Keeps the calls of `node::counters`, which are over too soon to be interrupted.
struct statistics_query_owner final : operation_owner {
  void accept(operation& op) override {
    take_statistics_query(*op.node, false, [&op](snapshot found) {
      op.owner = std::make_unique<holder_of<std::vector<counter_set>>>(std::move(found.counters));
      op.succeed();
    });
  }

  void interrupt(operation_ref, interruption) override {}
};

struct statistics_query_call final : operation {
  explicit statistics_query_call(node_core& home)
      : operation(home, operation_kind::collective, traffic::control,
                  {.peer = envelope::any_peer}) {
    // Never destroyed, since a node may still run while the program exits.
    static auto& only = *new statistics_query_owner;
    owning_actor = &only;
  }

  std::string describe() const override { return "read the counters"; }
};

} // namespace

} // namespace tutti::detail

namespace tutti {

request<std::vector<counter_set>> node::counters() const {
  return request<std::vector<counter_set>>{
      core_->start(new detail::statistics_query_call{*core_}, {})};
}

} // namespace tutti
