#include "collectives/recovery/fault_handler.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

// A rank may have left because of another failure. This is how long we wait for the notice of that.
constexpr duration time_for_true_cause = std::chrono::milliseconds{30};

bool is_true_cause(const collective_failure& reason) {
  const errc code = reason.why.code;
  return code != errc::peer_left && code != errc::unreachable && code != errc::peer_gave_up;
}

} // namespace

fault_handler::fault_handler(call_runner& runner, manager_services& manager, bool outsider)
    : runner_(runner), manager_(manager), outsider_(outsider),
      suspicion_timer_([this] { runner_.enqueue([this] { abandon(*suspicion_); }); }) {
  if (!outsider_)
    return;
  broken_ = {why_closed(), node_.self()};
  runner_.fail_calls(*broken_);
  agreements_.close(broken_->why);
}

fault fault_handler::why_closed() const {
  if (!outsider_)
    return fault::of(interruption::revoke);
  return {errc::invalid_argument, "this process joined after the start, so it is not in the world; "
                                  "use communicator::of with node.members()"};
}

// -- Failing -------------------------------------------------------------------------------------

void fault_handler::suspect(collective_failure reason) {
  runner_.enqueue([this, reason = std::move(reason)]() mutable {
    if (broken_ || (suspicion_ && (is_true_cause(*suspicion_) || !is_true_cause(reason))))
      return;
    suspicion_ = std::move(reason);
    node_.loop().start(suspicion_timer_,
                       is_true_cause(*suspicion_) ? duration{} : time_for_true_cause);
  });
}

void fault_handler::on_interrupt(operation_ref call, interruption why) {
  if (broken_)
    return;
  if (why == interruption::deadline)
    return stall_detector_.on_deadline(std::move(call));
  abandon({{errc::cancelled, fmt::format("rank {} cancelled a collective", rank_of(node_.self()))},
           node_.self()});
}

void fault_handler::abandon(collective_failure reason) {
  if (broken_)
    return;
  // During teardown, the others may still be finishing calls that need nothing more from this rank.
  if (!tearing_down_)
    sender_.spread(notice_of(reason));
  else if (!runner_.stopped() && std::exchange(teardown_together_, false))
    sender_.spread(notice::skip_teardown{});
  end_collectives(std::move(reason));
}

void fault_handler::end_collectives(collective_failure reason) {
  const bool first = !broken_;
  broken_ = std::move(reason);
  if (!first)
    return;
  // A shrink has to leave out whoever a caller has been told is gone.
  if (const auto index = ranks_.index_of(broken_->culprit); index && is_loss(broken_->why.code))
    agreements_.on_gone(*index);
  suspicion_timer_.stop();
  stall_detector_.stop();
  runner_.fail_calls(*broken_);
  runner_.messages().close_context(ranks_.context(), traffic::collective);
}

// -- Notices -------------------------------------------------------------------------------------

void fault_handler::post_notice(process_id from, notice text) {
  runner_.after_survey([this, from, text = std::move(text)] { on_notice(from, text); });
}

void fault_handler::on_notice(process_id sender, const notice& text) {
  const auto from = ranks_.index_of(sender);
  if (outsider_ || !from || from == ranks_.self || ranks_.members[*from].context != text.from)
    return;
  if (runner_.takes_part())
    return route_notice(*from, text);
  manager_.answer_for_freed(sender, text);
  const bool ends_teardown = std::holds_alternative<notice::failure>(text.text) ||
                             std::holds_alternative<notice::skip_teardown>(text.text) ||
                             std::holds_alternative<notice::revocation>(text.text);
  if (ends_teardown && !runner_.stopped())
    skip_teardown();
}

void fault_handler::route_notice(int from, const notice& text) {
  const process_id sender = ranks_.members[from].id;
  const auto known = [&](process_id named) { return ranks_.index_of(named) ? named : sender; };
  if (const auto* failure = std::get_if<notice::failure>(&text.text)) {
    abandon({{failure->code, failure->cause}, known(failure->culprit)});
  } else if (const auto* question = std::get_if<notice::question>(&text.text)) {
    on_question(from, question->name);
  } else if (const auto* answer = std::get_if<notice::answer>(&text.text)) {
    stall_detector_.on_answer(sender, *answer);
  } else if (const auto* revoking = std::get_if<notice::revocation>(&text.text)) {
    on_revoked(known(revoking->by));
    revocation_.on_revocation(from, revoking->wants_reply);
  } else if (const auto* ballot = std::get_if<vote>(&text.text)) {
    agreements_.on_vote(from, *ballot);
  } else if (std::holds_alternative<notice::departure>(text.text)) {
    on_gone(from, loss_of(node_, sender, {errc::peer_left, "", "peer has left the communicator"}));
  } else if (std::holds_alternative<notice::skip_teardown>(text.text)) {
    skip_teardown();
  } else {
    agreements_.on_notice(from, text);
  }
  if (text.wants_reply())
    sender_.note_dependant(from);
  if (agreements_.closed())
    sender_.depart();
}

// The notice of a revoke or a failure may not have reached the rank that asks, so it gets that.
void fault_handler::on_question(int from, call_id name) {
  if (revocation_.begun())
    revocation_.on_revocation(from, true);
  else if (broken_)
    sender_.send(from, notice_of(*broken_));
  else
    stall_detector_.on_question(ranks_.members[from].id, name);
}

// -- Losses --------------------------------------------------------------------------------------

std::optional<collective_failure> fault_handler::loss(process_id peer) const {
  const collective_failure* noted = sender_.loss(peer);
  return noted != nullptr ? *noted : manager_.loss(peer);
}

void fault_handler::post_loss(collective_failure reason) {
  runner_.after_survey([this, reason = std::move(reason)] {
    if (const auto index = ranks_.index_of(reason.culprit); index && runner_.takes_part())
      on_gone(*index, reason);
  });
}

void fault_handler::on_gone(int index, const collective_failure& reason) {
  sender_.note_loss(reason);
  if (!broken_)
    stall_detector_.look_for_losses();
  agreements_.on_gone(index);
  revocation_.on_gone(index);
}

void fault_handler::post_members_changed() {
  runner_.after_survey([this] {
    // The world lasts as long as the node, so it does this for all communicators, even freed ones.
    if (ranks_.context() == context_id::world)
      runner_.messages().note_lost_members();
    if (!broken_)
      stall_detector_.look_for_losses();
    if (agreements_.waits())
      agreements_.collect_losses();
  });
}

// -- Revoking ------------------------------------------------------------------------------------

void fault_handler::revoke() {
  if (open_peers_.exchange(0) != 0 && !node_.stopped())
    node_.run_locked([this] {
      runner_.enqueue([this] {
        if (!runner_.stopped())
          on_revoked(node_.self());
      });
    });
}

void fault_handler::on_revoked(process_id by) {
  if (revocation_.begun())
    return;
  open_peers_ = 0;
  revocation_.begin(by);
  end_collectives(
      {{errc::revoked, fmt::format("rank {} revoked the communicator", rank_of(by))}, by});
  runner_.messages().revoke_context(ranks_.context());
  for (const member& each : ranks_.peers())
    runner_.messages().revoke_transfers(each.id, ranks_.context(), each.context);
}

// -- Ending --------------------------------------------------------------------------------------

void fault_handler::on_stop() {
  agreements_.close(stopped_during(node_, "an agreement").why);
  revocation_.stop();
  if (node_.expelled())
    end_collectives(stopped_during(node_, ""));
  else if (runner_.calls().pending() != 0)
    abandon(suspicion_.value_or(stopped_during(node_, "a collective")));
  sender_.depart();
}

void fault_handler::release() {
  agreements_.close({errc::cancelled, "the communicator was freed"});
  revocation_.stop();
  sender_.depart();
  runner_.messages().close_context(ranks_.context(), traffic::user);
}

bool fault_handler::begin_teardown() {
  tearing_down_ = true;
  stall_detector_.stop();
  return teardown_together_ && !broken_ && !runner_.stopped();
}

void fault_handler::skip_teardown() {
  if (tearing_down_)
    abandon({fault::of(interruption::cancel), node_.self()});
  else if (std::exchange(teardown_together_, false))
    sender_.spread(notice::skip_teardown{});
}

} // namespace tutti::detail
