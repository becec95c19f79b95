#include "transports/sim/socket.hpp"

#include "transports/sim/network_state.hpp"

#include <algorithm>

namespace tutti::detail::sim {

namespace {

// These are Linux's: the first congestion window, `tcp_retries2`, `tcp_syn_retries`, and 120 s as a
// multiple of 200 ms.
constexpr std::size_t first_window = 10;
constexpr int most_retries = 15;
constexpr int most_dial_retries = 6;
constexpr int longest_pause = 600;

} // namespace

struct socket::pair {
  pair(network_state& net, medium over, path& there, path& back)
      : caller(net, over, there, callee), callee(net, over, back, caller) {}

  socket caller;
  socket callee;
};

std::shared_ptr<socket> socket::dial(network_state& net, process_state& from, process_id to,
                                     medium over, time_point now) {
  const bool local = over == medium::local;
  const auto both = std::make_shared<pair>(
      net, over, local ? net.within_a_host : net.path_between(from.place, to),
      local ? net.within_a_host : net.path_between(to, from.place));
  socket& caller = both->caller;
  caller.whole_ = both->callee.whole_ = both;
  caller.attach_to(from);
  both->callee.process_ = &net.process_state_at(to);
  if (from.alive())
    caller.connect(now);
  else
    caller.forget();
  return caller.shared();
}

socket::socket(network_state& net, medium over, path& out, socket& peer)
    : net_(net), over_(over), out_(out), peer_(peer) {}

void socket::attach_to(process_state& process) {
  process_ = &process;
  process.sockets.push_back(*this);
  out_.senders.push_back(*this);
}

std::optional<cut_kind> socket::obstacle() const {
  if (out_.cut && out_.cut != cut_kind::hold)
    return out_.cut;
  return peer_.process_->state == life::vanished ? std::optional{cut_kind::drop} : std::nullopt;
}

bool socket::reaches_peer() const {
  return phase_ == phase::open && !out_.cut && !peer_.out_.cut && peer_.process_->alive();
}

duration socket::flight() {
  return net_.delay() + out_.extra +
         (out_.jitter > duration{} ? net_.up_to(out_.jitter) : duration{});
}

duration socket::round_trip() {
  return flight() + peer_.flight();
}

/// What this end's closing means to the peer.
close_reason socket::reason_for_peer(close_reason usual) const {
  return over_ == medium::local || process_->state == life::crashed ? close_reason::peer_gone
                                                                    : usual;
}

void socket::connect(time_point now) {
  // Another process may have taken the address since the last try.
  peer_.process_ = &net_.process_state_at(peer_.process_->place);
  if (obstacle() == cut_kind::reject)
    return fail(close_reason::refused, now + net_.delay());
  if (obstacle() || peer_.obstacle())
    return retry_later(now);
  process_state::port& port = peer_.process_->port_for(over_);
  if (!port.listening)
    return fail(peer_.reason_for_peer(close_reason::refused), now + round_trip());
  peer_.attach_to(*peer_.process_);
  phase_ = peer_.phase_ = phase::open;
  established_ = peer_.established_ = now + out_.extra + peer_.out_.extra;
  // The handshake counts as a byte, as in TCP.
  launched_ = progress_.delivered = 1;
  port.backlog.push_back(peer_.shared());
  transmit(now, first_window);
}

void socket::send(packet next, time_point now) {
  if (phase_ == phase::forgotten)
    return;
  const bool smooth = phase_ == phase::open && peer_.phase_ == phase::open && !next_retry_ &&
                      !out_.cut && !peer_.out_.cut;
  if (smooth)
    return launch(std::move(next), now,
                  established_ > now || out_.extra + out_.jitter > duration{});
  unsent_.push_back(std::move(next));
  if (phase_ != phase::connecting && !stalled_)
    transmit(now, first_window);
}

/// `window` is how many packets may be out without an acknowledgement.
void socket::transmit(time_point now, std::size_t window) {
  if (obstacle() == cut_kind::reject)
    return fail(close_reason::reset, now + net_.delay());
  if (obstacle()) {
    stalled_ = true;
    return retry_later(now);
  }
  if (peer_.phase_ != phase::open)
    return on_closed_peer(now);
  const auto back = peer_.obstacle();
  const auto room = window - std::min(window, unacknowledged_);
  const auto count = back ? std::min(room, unsent_.size()) : unsent_.size();
  for (std::size_t i = 0; i < count; ++i)
    launch(std::move(unsent_[i]), now, true);
  unsent_.erase(unsent_.begin(), unsent_.begin() + static_cast<std::ptrdiff_t>(count));
  if (!back)
    return stop_retrying();
  unacknowledged_ += count;
  stalled_ = unacknowledged_ >= window;
  retry_later(now);
  if (back == cut_kind::reject)
    peer_.fail(close_reason::reset, now + flight());
}

void socket::on_closed_peer(time_point now) {
  const auto answer = peer_.reason_for_peer(close_reason::reset);
  if (phase_ == phase::closed || (peer_.phase_ == phase::closed && answer != close_reason::reset)) {
    // Nobody is left to tell, or the peer's closing packet will tell us.
    unsent_.clear();
    return stop_retrying();
  }
  peer_.forget();
  if (!peer_.obstacle())
    return fail(answer, now + round_trip());
  stalled_ = true;
  retry_later(now);
}

void socket::launch(packet next, time_point now, bool unusual) {
  next.due = std::max(now, established_) + flight();
  if (unusual)
    net_.wake_at(next.due);
  launched_ += next.size();
  peer_.inbox_.push_back(std::move(next));
}

void socket::retry_later(time_point now) {
  if (next_retry_)
    return;
  const auto first =
      phase_ == phase::connecting ? net_.behaviour.first_dial_retry : net_.behaviour.first_retry;
  next_retry_ = now + first * std::min(1 << retries_, longest_pause);
  net_.events.emplace(*next_retry_, [self = shared()](time_point due) {
    if (self->next_retry_ == due)
      self->retry(due);
  });
}

void socket::retry(time_point now) {
  next_retry_.reset();
  if (++retries_ > (phase_ == phase::connecting ? most_dial_retries : most_retries))
    return fail(close_reason::reset, now);
  if (phase_ == phase::connecting)
    connect(now);
  else
    transmit(now, 1);
}

void socket::stop_retrying() {
  next_retry_.reset();
  retries_ = 0;
  unacknowledged_ = 0;
  stalled_ = false;
}

const packet* socket::arrived(time_point now) const {
  if (inbox_.empty() || inbox_.front().due > now || peer_.out_.cut == cut_kind::hold)
    return nullptr;
  return &inbox_.front();
}

packet socket::take() {
  packet first = std::move(inbox_.front());
  inbox_.pop_front();
  progress_.arrived += first.size();
  return first;
}

byte_progress socket::progress(time_point now) {
  std::uint64_t landed = launched_;
  for (const packet& each : peer_.inbox_)
    if (each.due > now)
      landed -= std::min<std::uint64_t>(landed, each.size());
  if (unacknowledged_ == 0)
    progress_.delivered = std::max(progress_.delivered, landed);
  progress_.outstanding = !unsent_.empty() || progress_.delivered < launched_;
  return progress_;
}

void socket::close(time_point now) {
  if (phase_ == phase::connecting)
    return forget();
  if (phase_ != phase::open)
    return;
  const auto reason = reason_for_peer(close_reason::hung_up);
  if (const packet* unread = arrived(now);
      reason == close_reason::hung_up && unread && !unread->end)
    return abort(now);
  phase_ = phase::closed;
  inbox_.clear();
  send({.end = reason}, now);
}

void socket::forget() {
  phase_ = phase::forgotten;
  unsent_.clear();
  stop_retrying();
}

void socket::abort(time_point now) {
  const bool breaks = over_ == medium::local && process_->state == life::alive;
  if (phase_ == phase::open && peer_.phase_ == phase::open && !obstacle())
    launch({.end = breaks ? close_reason::broken : reason_for_peer(close_reason::reset)}, now,
           true);
  forget();
}

/// Ends the connection at `due`. The process can still read what has come before.
void socket::fail(close_reason why, time_point due) {
  if (phase_ == phase::connecting || phase_ == phase::open) {
    inbox_.push_back({.end = why, .due = due});
    net_.wake_at(due);
  }
  forget();
}

std::vector<packet> socket::take_in_flight(time_point now) {
  const auto first = std::ranges::find_if(inbox_, [&](const packet& p) { return p.due > now; });
  std::vector<packet> taken{std::move_iterator{first}, std::move_iterator{inbox_.end()}};
  inbox_.erase(first, inbox_.end());
  for (const packet& each : taken)
    peer_.launched_ -= std::min<std::uint64_t>(peer_.launched_, each.size());
  return taken;
}

void socket::on_reset(time_point now, time_point due) {
  if (phase_ == phase::open)
    take_in_flight(now);
  if (phase_ != phase::connecting)
    fail(close_reason::reset, due);
}

void socket::on_cut(time_point now) {
  if (peer_.phase_ != phase::open)
    return;
  auto caught = peer_.take_in_flight(now);
  if (caught.empty() || phase_ == phase::forgotten)
    return;
  unsent_.insert(unsent_.begin(), std::move_iterator{caught.begin()},
                 std::move_iterator{caught.end()});
  if (!stalled_)
    transmit(now, first_window);
}

} // namespace tutti::detail::sim
