// How an endpoint opens, and the ways in which it ends.

#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

namespace {

constexpr duration grace_period = std::chrono::milliseconds{10};
constexpr duration longest_lingering = std::chrono::minutes{10};

// How long a stopping node waits for a peer for which it has nothing but a goodbye.
constexpr duration time_for_a_goodbye = std::chrono::seconds{1};

fault peer_left() {
  return {errc::peer_left, "peer has left the job"};
}

fault closed() {
  return {errc::stopped, "the endpoint has closed"};
}

} // namespace

void endpoint::connect(std::unique_ptr<channel> link) {
  table_.note_channel(peer_, true);
  link->deliver_to(this);
  post<connected>(std::move(link));
}

void endpoint::handle(connected& message) {
  channel_ = std::move(message.link);
  if (phase_ == phase::ended)
    return channel_->deliver_to(nullptr);
  writer_.attach(*channel_);
  for (send_queue& each : queues_)
    each.set_eager_limit(node_.values().eager_limit.value());
  note_sign_of_life();
  if (std::exchange(had_channel_, true))
    quiesce_.on_resumed();
  if (peer_ != node_.self()) {
    if (phase_ < phase::said_goodbye)
      send_member_records();
    table_.notify(&peer_observer::on_connected, peer_);
  }
  writer_.reopen();
  make_progress();
}

// The records go ahead of the messages that have waited for this channel, since those may refer to
// a death.
void endpoint::send_member_records() {
  const directory& peers = node_.peers();
  for (const std::size_t rank : peers.changed_ranks())
    writer_.send_long_control(header_of(frame_kind::update, 0), peers.at(rank)->encode());
}

void endpoint::handle(pause&) {
  stop_lingering();
  if (channel_ && phase_ < phase::said_goodbye)
    quiesce_.begin();
  make_progress();
}

// Closes the channel for a quiesce. The peer has read all that was sent.
void endpoint::close_for_quiesce() {
  flushes_.on_sent(channel_->posted());
  if (extension_)
    extension_->on_quiescing();
  channel_->deliver_to(nullptr);
  loop().dispose(std::move(channel_));
  table_.note_channel(peer_, false);
  writer_.detach();
  quiesce_.on_quiesced();
  table_.notify(&peer_observer::on_quiesced, peer_);
}

void endpoint::handle(stop&) {
  stop_lingering();
  if (phase_ == phase::open) {
    phase_ = phase::stopping;
    refusal_ = refusal_.value_or(closed());
    if (!had_channel_ && all_sent() && !death_)
      loop().start(timeout_, time_for_a_goodbye);
  }
  make_progress();
}

void endpoint::advance_close() {
  // On `closing`, the peer fails each of its sends whose data this side has not asked for.
  if (phase_ == phase::stopping && channel_ && rendezvous_in_.has_asked_for_all()) {
    writer_.send_control(header_of(frame_kind::closing, 0));
    phase_ = phase::closing;
  }
  if (!rendezvous_in_.idle())
    return;
  if (phase_ == phase::aborting)
    return extension_ && extension_->peer_is_copying() ? loop().start(timeout_, grace_period)
                                                       : end(*refusal_);
  // The peer hangs up, since closing first could lose what it has not read.
  if (phase_ == phase::closing && all_sent() && !table_.holds_goodbyes()) {
    if (node_.stopping())
      node_.note_goodbye();
    writer_.send_control(header_of(frame_kind::goodbye, eager_received_.messages));
    phase_ = phase::said_goodbye;
    // Shared memory outlasts this process, so a frozen peer can read the rest later.
    if (channel_ && channel_->limits().transport == "shm" && !death_)
      loop().start(timeout_, time_for_a_goodbye);
  }
}

void endpoint::on_peer_closing() {
  refusal_ = refusal_.value_or(peer_left());
  fail_unsent(peer_left());
  rendezvous_out_.fail_unmatched(peer_left());
}

void endpoint::on_goodbye(std::uint64_t eager_received) {
  const bool all_arrived = eager_received == total(&send_queue::eager_sent);
  // A goodbye may overtake the transport's word that a send has left.
  flushes_.end_sends(peer_left(), eager_received);
  end(peer_left(), all_arrived && !flushes_.lost_any());
}

void endpoint::handle(hung_up& message) {
  if (phase_ >= phase::aborting || death_)
    return end(death_ ? *death_ : *refusal_);
  if (quiesce_.expects_hang_up())
    return close_for_quiesce();
  if (phase_ == phase::said_goodbye && !writer_.between_channels())
    return end(closed());
  table_.notify(&peer_observer::on_broken, peer_, fault{errc::peer_died, std::move(message.cause)},
                channel_ ? channel_->why_closed() : close_reason::peer_gone);
}

void endpoint::handle(lost& message) {
  end(aborted() ? *refusal_ : message.why);
}

void endpoint::handle(refused&) {
  if (phase_ == phase::stopping && !had_channel_ && !has_channel() && all_sent())
    end(closed());
}

// Waits a moment first: if the peer was killed, its last frames and its hang-up are about to come.
void endpoint::handle(declared_dead& message) {
  if (phase_ >= phase::aborting || death_)
    return;
  if (!channel_)
    return end(message.why);
  // On one host a process needs no majority. So if its removal does not fit into the channel, the
  // channel's end must tell it, or it could wake up and go on while this process is held up.
  const directory& peers = node_.peers();
  if (!writer_.open() && peers.same_host(peer_, node_.self()) &&
      peers.at(index_of(peer_))->voted_out) {
    abort_connection(message.why);
    return make_progress();
  }
  death_ = std::move(message.why);
  loop().start(timeout_, grace_period);
}

void endpoint::handle(timed_out&) {
  if (aborted()) {
    stop_lingering();
  } else if (death_) {
    const bool was_open = phase_ == phase::open;
    abort_connection(*death_);
    if (was_open)
      phase_ = phase::lingering;
    loop().start(timeout_, longest_lingering);
  } else if ((!had_channel_ && !has_channel()) ||
             (phase_ == phase::said_goodbye && writer_.open() &&
              channel_->limits().transport == "shm")) {
    end(closed());
  }
  make_progress();
}

void endpoint::stop_lingering() {
  if (phase_ == phase::lingering)
    phase_ = phase::aborting;
}

void endpoint::handle(force_close& message) {
  stop_lingering();
  abort_connection(message.why);
  make_progress();
}

// The peer may be in the middle of a copy into our memory, and then the end has to wait.
void endpoint::abort_connection(const fault& why) {
  if (phase_ >= phase::aborting)
    return;
  phase_ = phase::aborting;
  refusal_ = why;
  rendezvous_in_.abort_all(why);
  fail_operations(why, false);
}

void endpoint::fail_unsent(const fault& why) {
  for (send_queue& each : queues_)
    each.fail_all(why);
  actives_.fail_all(why);
  recalls_.fail_all(why);
  letters_.drop_all();
}

/// Ends all operations, except the receives that the peer may be copying into.
void endpoint::fail_operations(const fault& why, bool flushed) {
  rendezvous_out_.retract_silently();
  fail_unsent(why);
  rendezvous_out_.fail_all(why);
  flushes_.end_all(why, flushed);
  if (extension_)
    extension_->give_up();
  table_.mark_closed(peer_, why, flushed);
  table_.notify(&peer_observer::on_endpoint_closed, peer_, why);
}

void endpoint::end(const fault& why, bool flushed) {
  const bool was_aborted = aborted();
  if (std::exchange(phase_, phase::ended) == phase::ended)
    return;
  refusal_ = fault{why};
  next_slice_.unlink();
  timeout_.stop();
  loan_review_.stop();
  if (channel_) {
    channel_->deliver_to(nullptr);
    // A peer that still runs would take an orderly close for proof of this process's death.
    if (why.code == errc::peer_died || why.code == errc::protocol_error)
      channel_->abort();
  }
  if (!was_aborted)
    fail_operations(why, flushed);
  rendezvous_in_.fail_all(why);
  table_.remove(peer_, why);
  const bool orderly = why.code == errc::peer_left || why.code == errc::stopped;
  quit(orderly ? nullptr : &why);
}

} // namespace tutti::detail
