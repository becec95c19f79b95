#include "actors/inspect/statistics_collector.hpp"

#include "actors/core/pending_list.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <unistd.h>

namespace tutti::detail {

namespace {

/// Collects the answers of one poller's actors. Each actor gets a shared pointer to it, and it is
/// complete when the last is dropped, with or without an answer.
class poller_query final : public statistics_query {
public:
  poller_query(node_context& node, bool with_pending, std::function<void(snapshot)> then)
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

  poller_query(const poller_query&) = delete;
  ~poller_query() override { then_(std::move(found_)); }

  void count(const pinned_actor& actor) override {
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

  void add(counter_set part) override {
    part.labels.insert(labels_.begin(), labels_.end());
    found_.counters.push_back(std::move(part));
  }

  pending_list* pending() override { return with_pending_ ? &pending_ : nullptr; }

private:
  bool with_pending_;
  std::function<void(snapshot)> then_;
  std::map<std::string, std::string> labels_;
  snapshot found_;
  pending_list pending_{found_};
};

/// How long `tutti top` and `tutti dump` wait for a poller beyond the first.
constexpr duration poller_timeout = std::chrono::milliseconds{500};

void ask_actors(node_context& node, const std::vector<pinned_actor*>& actors, bool with_pending,
                std::function<void(snapshot)> then) {
  const auto asker = std::make_shared<poller_query>(node, with_pending, std::move(then));
  for (pinned_actor* each : actors)
    each->ask(asker);
}

/// The answers of a node's pollers. All but `add` needs the progress lock of the first.
class node_query {
public:
  node_query(node_context& first, duration timeout, std::function<void(snapshot)> then)
      : self_(first.self()), answers_(first.pollers().size()), then_(std::move(then)) {
    first.loop().start(limit_, timeout);
  }

  ~node_query() { close(); }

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

void statistics_collector::query(bool with_pending, std::function<void(snapshot)> then,
                                 duration timeout) {
  if (node_.pollers().size() == 1)
    return ask_actors(node_, listers_[0](), with_pending, std::move(then));
  // Whichever poller drops the query last has the first one destroy it.
  const std::shared_ptr<node_query> call{
      new node_query{node_, timeout, std::move(then)},
      [&threads = node_.threads()](node_query* over) {
        threads.submit({[](void* it) { delete static_cast<node_query*>(it); }, over});
      }};
  for (node_context* each : node_.pollers())
    each->run_locked([this, each, call, with_pending] {
      const std::size_t index = each->index();
      ask_actors(*each, listers_[index](), with_pending,
                 [call, index](snapshot found) { call->add(index, std::move(found)); });
    });
}

void statistics_collector::answer_survey(const join_protocol::stats_request& asked,
                                         std::weak_ptr<join_session> asker) {
  join_protocol::stats_reply made{.who = node_.self(),
                                  .pid = static_cast<std::uint32_t>(::getpid())};
  std::string all;
  for (std::size_t rank = 0; rank < node_.peers().size(); ++rank)
    if (auto known = node_.peers().at(rank))
      all += made.records.emplace_back(std::move(*known)).encode();
  made.digest = static_cast<std::uint64_t>(host_id_of(all));
  if (made.digest == asked.digest)
    made.records.clear();
  query(
      asked.with_pending,
      [made = std::move(made), asker = std::move(asker)](snapshot found) mutable {
        made.state = std::move(found);
        // A reply cannot carry a longer list.
        made.state.counters.resize(std::min(made.state.counters.size(), most_ranks));
        if (const auto session = asker.lock())
          session->send(join_protocol::message{std::move(made)});
      },
      poller_timeout);
}

request_base statistics_collector::start_reading() {
  struct reading final : operation {
    explicit reading(node_context& context)
        : operation(context, operation_kind::collective, traffic::control,
                    {.peer = envelope::any_peer}) {}

    std::string describe() const override { return "read the counters"; }
  };
  auto* op = new reading{node_};
  op->owning_actor = this;
  return node_.start(op, {});
}

void statistics_collector::accept(operation& op) {
  query(false, [&op](snapshot found) {
    op.owner = std::make_unique<holder_of<std::vector<counter_set>>>(std::move(found.counters));
    op.succeed();
  });
}

} // namespace tutti::detail
