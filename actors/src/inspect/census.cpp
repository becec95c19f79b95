#include "census.hpp"

#include "node_core.hpp"
#include "pending.hpp"

#include <unistd.h>

namespace tutti::detail {

/// Each actor is sent a share in it. It is complete when the last has let go, answering or not.
class census {
public:
  census(node_core& node, bool with_pending, std::function<void(snapshot)> then)
      : with_pending_(with_pending), then_(std::move(then)),
        labels_{{"rank", std::to_string(rank_of(node.self()))}, {"poller", "0"}} {
    const poller& loop = node.loop();
    found_.thread_waits = node.threads().has_waiter();
    found_.counters.push_back(
        {"poller",
         labels_,
         {{"steps", loop.steps()}, {"longest_step_ns", loop.longest_step().count()}}});
  }

  census(const census&) = delete;
  census& operator=(const census&) = delete;
  ~census() { then_(std::move(found_)); }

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

void pinned_actor::answer(census& asker) {
  asker.count(*this);
  if (pending_list* out = asker.pending())
    list_pending(*out);
}

void take_census(node_core& node, bool with_pending, std::function<void(snapshot)> then) {
  const auto asker = std::make_shared<census>(node, with_pending, std::move(then));
  for (pinned_actor* each : node.list_actors())
    each->ask(asker);
}

void answer_survey(node_core& node, const admission::survey& asked, std::weak_ptr<parley> visitor) {
  admission::account made{.who = node.self(), .pid = static_cast<std::uint32_t>(::getpid())};
  std::string all;
  for (std::size_t rank = 0; rank < node.peers().size(); ++rank)
    if (auto known = node.peers().at(rank))
      all += made.records.emplace_back(std::move(*known)).encode();
  made.digest = static_cast<std::uint64_t>(host_id_of(all));
  if (made.digest == asked.digest)
    made.records.clear();
  take_census(node, asked.with_pending,
              [made = std::move(made), visitor = std::move(visitor)](snapshot found) mutable {
                made.state = std::move(found);
                // No list on the wire is longer.
                made.state.counters.resize(std::min(made.state.counters.size(), most_ranks));
                if (const auto line = visitor.lock())
                  line->send(admission::message{std::move(made)});
              });
}

namespace {

/// Keeps the calls of `node::counters`, which are over too soon to be interrupted.
struct census_keeper final : keeper {
  void accept(operation& op) override {
    take_census(*op.node, false, [&op](snapshot found) {
      op.owner = std::make_unique<holder_of<std::vector<counter_set>>>(std::move(found.counters));
      op.succeed();
    });
  }

  void interrupt(operation_ref, interruption) override {}
};

struct census_call final : operation {
  explicit census_call(node_core& home)
      : operation(home, operation_kind::collective, traffic::control,
                  {.peer = envelope::any_peer}) {
    // Never destroyed, since a node may still run while the program exits.
    static auto& only = *new census_keeper;
    keeper = &only;
  }

  std::string describe() const override { return "read the counters"; }
};

} // namespace

} // namespace tutti::detail

namespace tutti {

request<std::vector<counter_set>> node::counters() const {
  return request<std::vector<counter_set>>{core_->start(new detail::census_call{*core_}, {})};
}

} // namespace tutti
