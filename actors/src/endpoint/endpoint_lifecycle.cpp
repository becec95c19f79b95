// How an endpoint opens, and the ways in which it ends.

#include "endpoint/endpoint.hpp"
#include "node_core.hpp"
#include "pool/receive_pool.hpp"
#include "remote/courier.hpp"

namespace tutti::detail {

namespace {

fault peer_left() {
  return {errc::peer_left, "peer has left the job"};
}

fault closed() {
  return {errc::stopped, "the endpoint has closed"};
}

} // namespace

void endpoint::connect(std::unique_ptr<channel> line) {
  has_line_ = true;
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
  wire_.reopen();
  carry_on();
}

void endpoint::handle(stop&) {
  if (phase_ != phase::open)
    return;
  phase_ = phase::stopping;
  refusal_ = refusal_.value_or(closed());
  carry_on();
}

void endpoint::wind_down() {
  if (phase_ == phase::stopping && !line_ && all_sent())
    return end(closed());
  // The peer takes back every buffer that we have not asked for when it hears this.
  if (phase_ == phase::stopping && line_ && bulk_in_.has_asked_for_all()) {
    wire_.tell(header_of(frame_kind::closing, 0));
    phase_ = phase::closing;
  }
  if (!bulk_in_.idle())
    return;
  if (phase_ == phase::giving_up)
    return end(*refusal_);
  // We leave the hanging up to the peer, since closing first could lose what it has not read.
  if (phase_ == phase::closing && all_sent()) {
    wire_.tell(header_of(frame_kind::goodbye, eager_received_));
    phase_ = phase::said_goodbye;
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

void endpoint::on_closed(std::string cause) {
  post<lost>(fault{errc::peer_died, "peer died (" + std::move(cause) + ")"});
}

void endpoint::handle(lost& message) {
  end(phase_ == phase::said_goodbye ? closed() : message.why);
}

void endpoint::handle(given_up& message) {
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
}

void endpoint::fail_unsent(const fault& why) {
  for (send_flow& each : flows_)
    each.fail_all(why);
  actives_.fail_all(why);
  letters_.drop_all();
}

void endpoint::end(const fault& why, bool flushed) {
  if (std::exchange(phase_, phase::ended) == phase::ended)
    return;
  refusal_ = fault{why};
  next_slice_.unlink();
  if (line_)
    line_->deliver_to(nullptr);
  bulk_out_.retract_silently();
  fail_unsent(why);
  bulk_out_.fail_all(why);
  bulk_in_.fail_all(why);
  book_.end_all(why, flushed);
  pool_.post<receive_pool::peer_gone>(why, peer_);
  node_.mail().post<courier::peer_gone>(why, peer_);
  node_.retire(peer_, why, flushed);
  const bool orderly = why.code == errc::peer_left || why.code == errc::stopped;
  quit(orderly ? nullptr : &why);
}

} // namespace tutti::detail
