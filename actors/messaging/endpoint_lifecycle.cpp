// How an endpoint opens, and the ways in which it ends.

#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

namespace {

constexpr duration time_for_last_words = std::chrono::milliseconds{10};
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

void endpoint::connect(std::unique_ptr<channel> line) {
  table_.note_channel(peer_, true);
  line->deliver_to(this);
  post<connected>(std::move(line));
}

void endpoint::handle(connected& message) {
  line_ = std::move(message.line);
  if (phase_ == phase::ended)
    return line_->deliver_to(nullptr);
  wire_.attach(*line_);
  for (send_flow& each : flows_)
    each.set_eager_limit(std::min(node_.values().eager_limit.value(), line_->limits().max_packed));
  note_sign_of_life();
  if (std::exchange(had_line_, true))
    break_.on_return();
  if (peer_ != node_.self()) {
    if (phase_ < phase::said_goodbye)
      tell_all_news();
    table_.notify(&peer_observer::on_connected, peer_);
  }
  wire_.reopen();
  carry_on();
}

// Ahead of the messages that have waited for this line, which may speak of a death.
void endpoint::tell_all_news() {
  const directory& peers = node_.peers();
  for (std::size_t rank = 0, ranks = peers.size(); rank < ranks; ++rank)
    if (const auto known = peers.as_founded(rank) ? std::nullopt : peers.at(rank))
      wire_.tell_long(header_of(frame_kind::news, 0), known->encode());
}

void endpoint::handle(pause&) {
  if (phase_ == phase::giving_up)
    lingers_ = false;
  else if (line_ && phase_ < phase::said_goodbye)
    break_.begin();
  carry_on();
}

// The peer has read all that we sent.
void endpoint::part() {
  book_.on_sent(line_->posted());
  if (extension_)
    extension_->on_parting();
  line_->deliver_to(nullptr);
  loop().dispose(std::move(line_));
  table_.note_channel(peer_, false);
  wire_.detach();
  break_.on_parted();
  table_.notify(&peer_observer::on_parted, peer_);
}

void endpoint::handle(stop&) {
  lingers_ = false;
  if (phase_ == phase::open) {
    phase_ = phase::stopping;
    refusal_ = refusal_.value_or(closed());
    if (!had_line_ && all_sent() && !verdict_)
      loop().start(patience_, time_for_a_goodbye);
  }
  carry_on();
}

void endpoint::wind_down() {
  // The peer takes back every buffer that we have not asked for when it hears this.
  if (phase_ == phase::stopping && line_ && bulk_in_.has_asked_for_all()) {
    wire_.tell(header_of(frame_kind::closing, 0));
    phase_ = phase::closing;
  }
  if (!bulk_in_.idle())
    return;
  if (phase_ == phase::giving_up && !lingers_)
    return extension_ && extension_->peer_is_inside() ? loop().start(patience_, time_for_last_words)
                                                      : end(*refusal_);
  // We leave the hanging up to the peer, since closing first could lose what it has not read.
  if (phase_ == phase::closing && all_sent() && !table_.holds_goodbyes()) {
    wire_.tell(header_of(frame_kind::goodbye, eager_received_.messages));
    phase_ = phase::said_goodbye;
    // Shared memory outlasts this process, so a frozen peer can read the rest later.
    if (line_ && line_->limits().transport == "shm" && !verdict_)
      loop().start(patience_, time_for_a_goodbye);
  }
}

void endpoint::on_peer_closing() {
  refusal_ = refusal_.value_or(peer_left());
  fail_unsent(peer_left());
  bulk_out_.fail_unmatched(peer_left());
}

void endpoint::on_goodbye(std::uint64_t eager_received) {
  end(peer_left(), eager_received == total(&send_flow::eager_sent) && !book_.lost_any());
}

void endpoint::handle(hung_up& message) {
  if (phase_ >= phase::giving_up || verdict_)
    return end(verdict_ ? *verdict_ : *refusal_);
  if (break_.expects_hang_up())
    return part();
  if (phase_ == phase::said_goodbye && !wire_.between_lines())
    return end(closed());
  table_.notify(&peer_observer::on_broken, peer_, fault{errc::peer_died, std::move(message.cause)},
                line_ ? line_->why_closed() : close_reason::peer_gone);
}

void endpoint::handle(lost& message) {
  end(phase_ == phase::giving_up ? *refusal_ : message.why);
}

void endpoint::handle(refused&) {
  if (phase_ == phase::stopping && !had_line_ && !has_line() && all_sent())
    end(closed());
}

// If the peer was killed, what it had sent and its hang-up are about to come.
void endpoint::handle(condemned& message) {
  if (phase_ >= phase::giving_up || verdict_)
    return;
  if (!line_)
    return end(message.why);
  verdict_ = std::move(message.why);
  loop().start(patience_, time_for_last_words);
}

void endpoint::handle(waited&) {
  if (phase_ == phase::giving_up) {
    lingers_ = false;
  } else if (verdict_) {
    lingers_ = phase_ == phase::open;
    give_up(*verdict_);
    loop().start(patience_, longest_lingering);
  } else if ((!had_line_ && !has_line()) || (phase_ == phase::said_goodbye && wire_.open() &&
                                             line_->limits().transport == "shm")) {
    end(closed());
  }
  carry_on();
}

void endpoint::handle(given_up& message) {
  lingers_ = false;
  give_up(message.why);
  carry_on();
}

// The peer may be in the middle of a copy into our memory, and then the end has to wait.
void endpoint::give_up(const fault& why) {
  if (phase_ >= phase::giving_up)
    return;
  phase_ = phase::giving_up;
  refusal_ = why;
  bulk_in_.abort_all(why);
  write_off(why, false);
}

void endpoint::fail_unsent(const fault& why) {
  for (send_flow& each : flows_)
    each.fail_all(why);
  actives_.fail_all(why);
  recalls_.fail_all(why);
  letters_.drop_all();
}

/// Ends all but the receives that the peer may be copying into.
void endpoint::write_off(const fault& why, bool flushed) {
  if (std::exchange(written_off_, true))
    return;
  bulk_out_.retract_silently();
  fail_unsent(why);
  bulk_out_.fail_all(why);
  book_.end_all(why, flushed);
  if (extension_)
    extension_->give_up();
  table_.write_off(peer_, why, flushed);
  table_.notify(&peer_observer::on_written_off, peer_, why);
}

void endpoint::end(const fault& why, bool flushed) {
  if (std::exchange(phase_, phase::ended) == phase::ended)
    return;
  refusal_ = fault{why};
  next_slice_.unlink();
  patience_.stop();
  if (line_) {
    line_->deliver_to(nullptr);
    // A peer that still runs would take an orderly close for proof of this process's death.
    if (why.code == errc::peer_died || why.code == errc::protocol_error)
      line_->abort();
  }
  write_off(why, flushed);
  bulk_in_.fail_all(why);
  table_.retire(peer_, why);
  const bool orderly = why.code == errc::peer_left || why.code == errc::stopped;
  quit(orderly ? nullptr : &why);
}

} // namespace tutti::detail
