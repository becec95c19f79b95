// How a channel opens, and the ways in which it ends.

#include "transports/fabric/connection.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>

namespace tutti::detail::fabric {

namespace {

// The lifeline is quicker than some fabrics. This is how long a channel waits for more messages:
// those that a dead peer may have sent, and those that a living one says that it has.
constexpr duration grace_for_the_dead = std::chrono::milliseconds{2};
constexpr duration grace_for_the_living = std::chrono::seconds{2};

// A process that was not running meanwhile needs some polls to see what has come.
constexpr int polls_after_the_grace = 64;

// Between calls for a new lifeline. It doubles, since calls to a frozen peer pile up there.
constexpr duration first_redial_pause = std::chrono::milliseconds{100};
constexpr duration longest_redial_pause = std::chrono::milliseconds{800};

channel_limits limits_of(const hub& home) {
  const port_traits& traits = home.rail(0).traits();
  return {.transport = home.name(),
          .max_short = std::clamp<std::size_t>(traits.max_immediate, 64, 256) - frame_overhead,
          .max_put = std::min(traits.max_transfer, stage_size)};
}

} // namespace

connection::connection(hub& home, control_socket socket, redialer redial)
    : channel(limits_of(home)), home_(home),
      transfers_(limits().max_put != 0), line_(home.enrol(*this)),
      failure_delay_([this] { report_failed_accesses(); }),
      patience_([this] { on_patience_over(); }), audit_limit_([this] { on_audit_due(); }),
      redial_(std::move(redial)) {
  listener& self = *this;
  lifeline_ = std::make_unique<lifeline>(home.owner(), std::move(socket), home.secret(), self);
  if (redial_)
    lifeline_->introduce(home_.introduce(line_));
}

connection::~connection() {
  leave();
  home_.dismiss(*this);
}

void connection::on_hello(const introduction& theirs) {
  if (phase_ != phase::calling)
    return theirs.resumes == line_ ? on_mended() : on_failure("the peer has closed the channel");
  if (theirs.resumes != 0)
    return on_resumption(theirs);
  // Even if we cannot go on, so that the dialer can say why.
  const auto met = home_.meet(theirs);
  if (!redial_)
    lifeline_->introduce(home_.introduce(line_));
  if (!met)
    return drain(met.error(), {});
  whom_ = *met;
  whom_->users.push_back(this);
  first_ = whom_->peers.front().get();
  their_line_ = theirs.line;
  order_.expect(sequence_step);
  phase_ = phase::open;
  home_.owner().start(patience_, home_.patience());
  retry();
  send_probes();
  want_attention();
}

// -- A new lifeline ------------------------------------------------------------------------------
// The fabric goes on carrying frames meanwhile.

void connection::say(lifeline::note kind, sequence place) {
  if (lifeline_)
    lifeline_->tell(kind, place);
}

void connection::drop_lifeline() {
  if (!lifeline_)
    return;
  lifeline_->abort();
  home_.owner().dispose(std::move(lifeline_));
}

void connection::mend() {
  drop_lifeline();
  if (phase_ != phase::open)
    return;
  home_.owner().start(next_redial_, redial_pause_);
  redial_pause_ = std::min(2 * redial_pause_, longest_redial_pause);
  auto socket = redial_();
  if (!socket)
    return;
  listener& self = *this;
  lifeline_ = std::make_unique<lifeline>(home_.owner(), std::move(*socket), home_.secret(), self);
  introduction ours = home_.introduce(line_);
  ours.resumes = their_line_;
  lifeline_->introduce(ours);
}

/// This channel was made only to receive a socket for an older one.
void connection::on_resumption(const introduction& theirs) {
  connection* const older = home_.find(theirs.resumes);
  const bool known = older != nullptr && older->phase_ == phase::open &&
                     older->their_line_ == theirs.line &&
                     older->whom_->address == theirs.addresses.front();
  introduction ours = home_.introduce(theirs.resumes);
  ours.resumes = known ? theirs.line : 0;
  lifeline_->introduce(ours);
  if (known) {
    older->drop_lifeline();
    older->lifeline_ = std::move(lifeline_);
    older->lifeline_->pass_to(*older);
    older->on_mended();
  }
  drain("connection closed", {});
}

void connection::on_mended() {
  next_redial_.stop();
  mend_limit_.stop();
  if (!audit_.cause.empty())
    say(lifeline::note::audit, end_of_sent());
}

// -- Other rails ---------------------------------------------------------------------------------

void connection::send_probes() {
  for (std::size_t rail = 1; phase_ == phase::open && rail < whom_->peers.size(); ++rail) {
    if (!whom_->peers[rail])
      continue;
    task& job = home_.new_task(task::type::probe, *this);
    job.rail = static_cast<std::uint16_t>(rail);
    job.slot = &home_.slots.take();
    job.bytes = {job.slot->data(), sizeof(prefix)};
    std::ranges::fill(job.bytes, std::byte{});
    if (start(job) != send_status::posted)
      home_.free(job);
  }
}

void connection::on_probe(std::size_t rail) {
  rails_ |= 1U << rail;
}

void connection::on_patience_over() {
  if (phase_ != phase::open)
    return;
  if (order_.next() == sequence_step && redial_)
    return on_failure(fmt::format("it answers over TCP, but nothing came over the fabric in {}",
                                  std::chrono::ceil<std::chrono::milliseconds>(home_.patience())));
  backlog_.remove_and_dispose_if([](const task& each) { return each.kind == task::type::probe; },
                                 [this](task* hopeless) { home_.free(*hopeless); });
}

// -- Lost messages -------------------------------------------------------------------------------

void connection::audit(const std::string& cause) {
  audit_.cause = cause;
  if (phase_ == phase::open)
    say(lifeline::note::audit, end_of_sent());
}

void connection::on_audit_due() {
  if (!comes_before(order_.next(), audit_.due))
    return;
  // Not at the first look, which may come right after this process was held up.
  audit_.vain_looks = std::exchange(audit_.seen, order_.next()) == order_.next() ? audit_.vain_looks + 1 : 0;
  if (audit_.vain_looks == 3)
    return on_failure(audit_.cause);
  home_.owner().start(audit_limit_, grace_for_the_living);
}

sequence connection::end_of_sent() const {
  const auto first = std::ranges::find(backlog_, task::type::send, &task::kind);
  prefix head{0, next_out_};
  if (first != backlog_.end())
    byte_reader{first->bytes}.plain(head);
  return head.place();
}

// Either side's library may be the one to notice a loss, so both check.
void connection::on_note(lifeline::note kind, sequence place) {
  peer_lives_ |= kind == lifeline::note::break_off || kind == lifeline::note::failure;
  if (kind == lifeline::note::failure)
    return drain("the connection has failed at the peer", grace_for_the_dead);
  if (kind == lifeline::note::farewell || kind == lifeline::note::break_off) {
    if (!peer_lives_)
      why_closed_ = close_reason::peer_gone;
    last_in_ = place;
    return drain("connection closed", grace_for_the_living);
  }
  if (kind == lifeline::note::audit) {
    audit_.cause = "a message was lost, as the peer's library reports";
    say(lifeline::note::tally, end_of_sent());
  }
  audit_.due = place;
  audit_.seen = order_.next();
  audit_.vain_looks = 0;
  home_.owner().start(audit_limit_, grace_for_the_living);
}

// -- Ending --------------------------------------------------------------------------------------

void connection::on_severed(std::string cause, close_reason why) {
  const bool mending = mend_limit_.is_linked();
  if (phase_ == phase::open && (mending || why != close_reason::hung_up)) {
    drop_lifeline();
    if (mending)
      return;
    home_.owner().start(mend_limit_, home_.patience());
    redial_pause_ = first_redial_pause;
    return redial_ ? mend() : void();
  }
  // Nothing waits unread on an idle socket, so a killed process closes it in order.
  if (why == close_reason::hung_up && !peer_lives_ && !mending)
    why_closed_ = close_reason::peer_gone;
  else if (why == close_reason::refused && phase_ == phase::calling)
    why_closed_ = why;
  drain(std::move(cause), grace_for_the_dead);
}

void connection::on_failure(std::string cause) {
  failed_ = true;
  drain(std::move(cause), grace_for_the_dead);
}

void connection::drain(std::string cause, duration grace) {
  if (phase_ >= phase::draining)
    return;
  if (phase_ == phase::calling) {
    order_.clear();
    last_in_ = order_.next();
  }
  phase_ = phase::draining;
  immediate_ = 0;
  cause_ = std::move(cause);
  grace_ = grace;
  seen_ = order_.next();
  home_.owner().start(patience_, grace);
  want_attention();
}

bool connection::drained() {
  if (last_in_ == order_.next())
    return true;
  if (std::exchange(seen_, order_.next()) != order_.next()) {
    quiet_polls_ = 0;
    home_.owner().start(patience_, grace_);
  }
  return !patience_.is_linked() && ++quiet_polls_ > polls_after_the_grace;
}

void connection::close() {
  // A peer that has spoken and then gone without a farewell is dead.
  failed_ |= !last_in_ && order_.next() != sequence_step;
  leave();
  phase_ = phase::closed;
  order_.expect(unreached);
  patience_.stop();
  audit_limit_.stop();
  order_.clear();
  next_redial_.stop();
  mend_limit_.stop();
  if (lifeline_)
    lifeline_->hang_up();
  sink().on_closed(cause_);
}

/// Messages may go on without the channel, but transfers may not.
void connection::leave() {
  const bool must_cut =
      whom_ != nullptr && (failed_ || accesses_ != 0 || !landing_.empty() || !loans_.empty());
  if (failed_ || (must_cut && aborted_))
    say(lifeline::note::failure);
  else if (!must_cut && phase_ != phase::closed)
    say(aborted_ ? lifeline::note::break_off : lifeline::note::farewell, end_of_sent());
  if (must_cut)
    home_.cut(*whom_, "another connection to the peer failed");
  drop_backlog();
  if (whom_ == nullptr)
    return;
  for (task& each : whom_->flying)
    if (each.line == this)
      each.line = nullptr;
  std::erase(std::exchange(whom_, nullptr)->users, this);
}

void connection::drop_backlog() {
  while (!backlog_.empty())
    home_.free(take_front(backlog_));
}

void connection::on_cut(const std::string& cause) {
  on_failure(cause);
  whom_ = nullptr;
  first_ = nullptr;
  landing_.clear();
  // The peer still has their keys.
  for (const auto& [name, each] : std::exchange(loans_, {})) {
    each.stage->deregister();
    home_.stages.give_back(*each.stage);
  }
}

} // namespace tutti::detail::fabric
