#pragma once

#include "actors/caf/forwarding_actor.hpp"
#include "actors/cluster/common/note.hpp"
#include "actors/remote/proxy.hpp"

#include <tutti/detail/promise.hpp>

#include <functional>

namespace tutti::detail {

/// An agent's way to the coordinator that it follows. It keeps the open questions, and asks each
/// new coordinator again. It runs in the agent.
class coordinator_link {
public:
  using accepted = std::function<void(const note& answer)>;

  coordinator_link(const actor_ptr& agent, process_id self) : agent_(agent.get()), self_(self) {}

  /// The highest that this member has promised to follow.
  std::uint64_t epoch() const { return epoch_; }

  void follow(actor_ptr leader, std::uint64_t epoch) {
    leader_ = std::move(leader);
    epoch_ = epoch;
  }

  void send(const actor_ptr& to, const note& what) const {
    enqueue_past_budget(
        to, make_element(agent_.lock(), caf::make_message_id(), caf::make_message(what.encode())));
  }

  /// Without a coordinator nothing is lost, since the next one is told all that holds by then.
  void report(note news) const {
    news.epoch = epoch_;
    news.member = self_;
    if (leader_)
      send(leader_, news);
  }

  /// A refusal fails `end` with `refused_as`, and calls `on_refusal`.
  struct question {
    note asked;
    promise end;
    accepted on_accept;
    errc refused_as = errc::wrong_interface;
    std::function<void()> on_refusal;
  };

  void ask(question next) {
    if (open_.size() >= sweep_at_)
      withdraw_given_up();
    const std::uint64_t call = next.asked.call = ++last_call_;
    report((open_[call] = std::move(next)).asked);
  }

  /// Call it after the new coordinator has been told the rest.
  void ask_again() {
    withdraw_given_up();
    for (const auto& [call, each] : open_)
      report(each.asked);
  }

  void on_answer(const note& answer) {
    const auto found = open_.extract(answer.call);
    if (!found)
      return;
    const question& asked = found.mapped();
    if (answer.what == note::verb::accept)
      return asked.on_accept(answer);
    if (asked.on_refusal)
      asked.on_refusal();
    asked.end.fail(asked.refused_as, answer.cause);
  }

private:
  // Only a search can stay open for ever. Other questions change the job, and must be seen through.
  void withdraw_given_up() {
    std::erase_if(open_, [this](const auto& each) {
      const note& asked = each.second.asked;
      const bool searches = asked.what == note::verb::find_name ||
                            (asked.what == note::verb::declare && asked.defined.shards == 0);
      if (!searches || each.second.end.is_awaited())
        return false;
      report({.what = note::verb::withdraw, .call = each.first});
      return true;
    });
    sweep_at_ = 2 * open_.size() + 1;
  }

  caf::weak_actor_ptr agent_;
  process_id self_;
  actor_ptr leader_;
  std::uint64_t epoch_ = 0;
  std::map<std::uint64_t, question> open_;
  std::uint64_t last_call_ = 0;
  std::size_t sweep_at_ = 1;
};

} // namespace tutti::detail
