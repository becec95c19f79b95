// How a channel opens, and the ways in which it ends.

#include "transports/fabric/connection.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>

namespace tutti::detail::fabric {

namespace {

// The control socket is quicker than some fabrics. So after it reports the end, a channel waits
// this long for messages that a dead peer may have sent, or that a living one says it has.
constexpr duration grace_if_dead = std::chrono::milliseconds{2};
constexpr duration grace_if_alive = std::chrono::seconds{2};

// A process that was frozen during the grace period needs some polls to see what has arrived.
constexpr int polls_after_the_grace = 64;

// The pause between dials for a new control socket. It doubles, as they pile up at a frozen peer.
constexpr duration first_redial_pause = std::chrono::milliseconds{100};
constexpr duration longest_redial_pause = std::chrono::milliseconds{800};

// Pieces that are shorter than this cost more than a further copy does.
constexpr std::size_t least_joined = 4 << 10;

// Continuations may exceed `most_sends`, so they are bounded too.
constexpr std::size_t most_continued = 64 << 10;

channel_limits limits_of(const worker& shared) {
  const port_traits& traits = shared.rail(0).traits();
  const auto immediate =
      std::clamp<std::size_t>(traits.max_immediate, frame_overhead + least_max_short, 256);
  // A message that overfills one of the library's buffers is copied again to put it together.
  constexpr std::size_t overhead = sizeof(prefix) + sizeof(placement);
  const bool joins = traits.max_joined >= overhead + least_joined;
  const auto piece =
      joins ? std::min(traits.max_joined - overhead, least_max_packed) : least_max_packed;
  const auto longest_copied = std::max<std::size_t>(traits.least_zero_copy, 1) - 1;
  return {.transport = shared.name(),
          .max_short = joins ? piece : immediate - frame_overhead,
          .max_put = traits.max_transfer != 0 ? std::size_t{PTRDIFF_MAX} : 0,
          .fragment = piece,
          // What would be copied anyway need not wait for the receiver first.
          .max_continued = std::min(longest_copied, most_continued)};
}

} // namespace

connection::connection(worker& shared, tcp_stream socket, redialer redial)
    : channel(limits_of(shared)), worker_(shared), transfers_(limits().max_put != 0),
      id_(shared.add_connection(*this)), failure_delay_([this] { report_failed_accesses(); }),
      deadline_([this] { on_deadline(); }), audit_limit_([this] { on_audit_due(); }),
      redial_(std::move(redial)) {
  listener& self = *this;
  control_ =
      std::make_unique<control_socket>(shared.owner(), std::move(socket), shared.secret(), self);
  if (redial_)
    control_->send_hello(worker_.info_for(id_));
}

connection::~connection() {
  send_batch();
  leave();
  worker_.owner().forget(*this);
  worker_.remove_connection(*this);
}

void connection::on_hello(const connection_info& theirs) {
  if (phase_ != phase::calling)
    return theirs.resumes == id_ ? on_control_socket_restored()
                                 : on_failure("the peer has closed the channel");
  if (theirs.resumes != 0)
    return on_resumption(theirs);
  // The acceptor sends its hello even if this fails, so that the dialer can name the cause.
  const auto found = worker_.find_or_connect(theirs);
  if (!redial_)
    control_->send_hello(worker_.info_for(id_));
  if (!found)
    return on_failure(found.error());
  peer_ = *found;
  peer_->users.push_back(this);
  first_ = peer_->peers.front().get();
  their_id_ = theirs.id;
  their_token_ = theirs.token(worker_.secret());
  order_.expect(sequence_step);
  phase_ = phase::open;
  worker_.owner().start(deadline_, worker_.timeout());
  retry();
  send_probes();
  mark_busy();
}

// -- Replacing a control socket that was reset, while the fabric goes on carrying frames ----------

void connection::send_note(control_socket::note kind, sequence place) {
  if (control_)
    control_->send_note(kind, place);
}

void connection::drop_control_socket() {
  if (!control_)
    return;
  control_->abort();
  worker_.owner().dispose(std::move(control_));
}

void connection::redial_control_socket() {
  drop_control_socket();
  if (phase_ != phase::open)
    return;
  worker_.owner().start(next_redial_, redial_pause_);
  redial_pause_ = std::min(2 * redial_pause_, longest_redial_pause);
  auto socket = redial_();
  if (!socket)
    return;
  listener& self = *this;
  control_ =
      std::make_unique<control_socket>(worker_.owner(), std::move(*socket), worker_.secret(), self);
  connection_info ours = worker_.info_for(id_);
  ours.resumes = their_id_;
  control_->send_hello(ours);
}

/// The caller wants no new channel, but brings a new control socket for an older one.
void connection::on_resumption(const connection_info& theirs) {
  connection* const older = worker_.find(theirs.resumes);
  const bool known = older != nullptr && older->phase_ == phase::open &&
                     older->their_id_ == theirs.id &&
                     older->peer_->address == theirs.addresses.front();
  connection_info ours = worker_.info_for(theirs.resumes);
  ours.resumes = known ? theirs.id : 0;
  control_->send_hello(ours);
  if (known) {
    older->drop_control_socket();
    older->control_ = std::move(control_);
    older->control_->pass_to(*older);
    older->on_control_socket_restored();
  }
  drain("connection closed", {});
}

void connection::on_control_socket_restored() {
  next_redial_.stop();
  redial_limit_.stop();
  if (!audit_.cause.empty())
    send_note(control_socket::note::audit, end_of_sent());
}

// -- Other rails ---------------------------------------------------------------------------------

void connection::send_probes() {
  for (std::size_t rail = 1; phase_ == phase::open && rail < peer_->peers.size(); ++rail) {
    if (!peer_->peers[rail])
      continue;
    task& op = worker_.new_task(task::type::probe, *this);
    op.rail = static_cast<std::uint16_t>(rail);
    op.send_buffer = &worker_.send_buffers.take();
    op.bytes = {op.send_buffer->data(), sizeof(prefix)};
    std::ranges::fill(op.bytes, std::byte{});
    if (start(op) != send_status::posted)
      worker_.free(op);
  }
}

void connection::on_probe(std::size_t rail) {
  rails_ |= 1U << rail;
}

void connection::on_deadline() {
  if (phase_ != phase::open)
    return;
  if (order_.next() == sequence_step && redial_)
    return on_failure(fmt::format("it answers over TCP, but nothing came over the fabric in {}",
                                  std::chrono::ceil<std::chrono::milliseconds>(worker_.timeout())));
  backlog_.remove_and_dispose_if([](const task& each) { return each.kind == task::type::probe; },
                                 [this](task* unsent) { worker_.free(*unsent); });
}

// -- Lost messages -------------------------------------------------------------------------------

void connection::audit(const std::string& cause) {
  audit_.cause = cause;
  if (phase_ == phase::open)
    send_note(control_socket::note::audit, end_of_sent());
}

void connection::on_audit_due() {
  if (!comes_before(order_.next(), audit_.due))
    return;
  // One check is not enough, since it may come right after this process was held up.
  audit_.checks_without_progress = std::exchange(audit_.seen, order_.next()) == order_.next()
                                       ? audit_.checks_without_progress + 1
                                       : 0;
  if (audit_.checks_without_progress == 3)
    return on_failure(audit_.cause);
  worker_.owner().start(audit_limit_, grace_if_alive);
}

sequence connection::end_of_sent() const {
  const auto first = std::ranges::find_if(backlog_, [](const task& each) {
    return each.kind == task::type::send || each.kind == task::type::lend;
  });
  prefix head{.mark = next_out_};
  if (first != backlog_.end())
    byte_reader{first->bytes}.plain(head);
  return head.place();
}

// Either side's library may be the one to notice a loss, so both check.
void connection::on_note(control_socket::note kind, sequence place) {
  if (kind == control_socket::note::recall) {
    loans_recalled_ = true;
    return;
  }
  peer_lives_ |= kind == control_socket::note::break_off || kind == control_socket::note::failure;
  if (kind == control_socket::note::failure)
    return drain("the connection has failed at the peer", grace_if_dead);
  if (kind == control_socket::note::farewell || kind == control_socket::note::break_off) {
    if (!peer_lives_)
      why_closed_ = close_reason::peer_gone;
    last_in_ = place;
    return drain("connection closed", grace_if_alive);
  }
  if (kind == control_socket::note::audit) {
    audit_.cause = "a message was lost, as the peer's library reports";
    send_note(control_socket::note::tally, end_of_sent());
  }
  audit_.due = place;
  audit_.seen = order_.next();
  audit_.checks_without_progress = 0;
  worker_.owner().start(audit_limit_, grace_if_alive);
}

// -- Ending --------------------------------------------------------------------------------------

void connection::on_control_socket_closed(std::string cause, close_reason why) {
  const bool redialing = redial_limit_.is_linked();
  if (phase_ == phase::open && (redialing || why != close_reason::hung_up)) {
    drop_control_socket();
    if (redialing)
      return;
    worker_.owner().start(redial_limit_, worker_.timeout());
    redial_pause_ = first_redial_pause;
    return redial_ ? redial_control_socket() : void();
  }
  // Nothing waits unread on an idle socket, so a killed process closes it in order.
  if (why == close_reason::hung_up && !peer_lives_ && !redialing)
    why_closed_ = close_reason::peer_gone;
  else if (why == close_reason::refused && phase_ == phase::calling)
    why_closed_ = why;
  drain(std::move(cause), grace_if_dead);
}

void connection::on_failure(std::string cause) {
  failed_ = true;
  drain(std::move(cause), grace_if_dead);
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
  send_batch();
  cause_ = std::move(cause);
  grace_ = grace;
  seen_ = order_.next();
  worker_.owner().start(deadline_, grace);
  mark_busy();
}

bool connection::drained() {
  if (last_in_ == order_.next())
    return true;
  if (std::exchange(seen_, order_.next()) != order_.next()) {
    quiet_polls_ = 0;
    worker_.owner().start(deadline_, grace_);
  }
  return !deadline_.is_linked() && ++quiet_polls_ > polls_after_the_grace;
}

void connection::close() {
  // A peer that has spoken and then gone without a farewell is dead.
  failed_ |= !last_in_ && order_.next() != sequence_step;
  leave();
  phase_ = phase::closed;
  order_.expect(unreached);
  deadline_.stop();
  audit_limit_.stop();
  order_.clear();
  next_redial_.stop();
  redial_limit_.stop();
  if (control_)
    control_->hang_up();
  sink().on_closed(cause_);
}

/// Detaches from the peer. Messages may finish without the channel, but RMA may not, so any that is
/// under way breaks the library's connection.
void connection::leave() {
  const bool must_disconnect =
      peer_ != nullptr && (failed_ || accesses_ != 0 || !incoming_.empty() || !outgoing_.empty());
  drop_puts();
  if (failed_ || (must_disconnect && aborted_))
    send_note(control_socket::note::failure);
  else if (!must_disconnect && phase_ != phase::closed)
    send_note(aborted_ ? control_socket::note::break_off : control_socket::note::farewell,
              end_of_sent());
  if (must_disconnect)
    worker_.disconnect(*peer_, "another connection to the peer failed");
  drop_backlog();
  if (peer_ == nullptr)
    return;
  for (task& each : peer_->in_flight)
    if (each.chan == this)
      each.chan = nullptr;
  std::erase(peer_->users, this);
  if (peer_->users.empty())
    worker_.stop_polling_ring(*peer_);
  peer_ = nullptr;
}

void connection::drop_backlog() {
  while (!backlog_.empty())
    worker_.free(take_front(backlog_));
}

void connection::on_disconnected(const std::string& cause) {
  on_failure(cause);
  peer_ = nullptr;
  first_ = nullptr;
  incoming_.clear();
  drop_puts();
}

} // namespace tutti::detail::fabric
