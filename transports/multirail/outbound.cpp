#include "transports/multirail/outbound.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// Small frames queue behind the window, so on slow links it shrinks to this much transfer time.
constexpr double seconds_in_window = 0.1;
constexpr double smallest_window = 1 << 20;

} // namespace

void outbound::unit::make_copy() {
  copy = std::make_unique_for_overwrite<std::byte[]>(data.size());
  copy_bytes(copy.get(), data.data(), data.size());
  data = {copy.get(), data.size()};
}

inline outbound::unit& outbound::add(unit&& fresh) {
  unit& made = units_.add(std::move(fresh));
  weight_ += weight_of(made.data.size());
  assign(made, end_++);
  return made;
}

// The frame is sent first, and the copy for a resend is made while it travels.
bool outbound::send(const frame_header& header, byte_view payload, std::uint64_t send_id) {
  const auto room = copies_.room_for(end_, payload.size());
  unit& made = add({.header = header, .data = payload});
  copy_of(payload)(room);
  made.data = room;
  made.send_id = made.has_left() ? 0 : send_id;
  return made.send_id == 0;
}

bool outbound::send(const frame_header& header, std::size_t size, channel::packer pack,
                    std::uint64_t send_id) {
  const auto room = copies_.room_for(end_, size);
  pack(room);
  unit& made = add({.header = header, .data = room});
  made.send_id = made.has_left() ? 0 : send_id;
  return made.send_id == 0;
}

void outbound::put(region_key key, std::uint64_t offset, byte_view data, std::uint64_t send_id) {
  while (!data.empty()) {
    const auto piece = data.first(std::min(data.size(), striping_ ? largest_piece : largest_put));
    data = data.subspan(piece.size());
    add({.header = {.tag = static_cast<std::uint64_t>(key), .word = offset},
         .data = piece,
         .send_id = data.empty() ? send_id : 0,
         .is_put = true});
    offset += piece.size();
  }
}

// Confirmed units are copied too, since a restart makes the peer forget what came early.
void outbound::copy_borrowed() {
  for (unit& each : units_)
    if (each.is_borrowed())
      each.make_copy();
}

void outbound::void_borrowed() {
  static constexpr std::byte filler{};
  for (unit& each : units_) {
    if (!each.is_borrowed())
      continue;
    weight_ -= each.data.size() - 1;
    each.header = {.tag = UINT64_MAX};
    each.data = {&filler, 1};
  }
}

void outbound::copy_departed() {
  for (std::uint64_t number = unsettled_; number != end_ && at(number).has_left(); ++number)
    if (at(number).is_borrowed())
      at(number).make_copy();
}

std::uint64_t outbound::settled() {
  for (; unsettled_ != end_; ++unsettled_) {
    const unit& next = at(unsettled_);
    if (!next.has_left() || next.is_borrowed())
      break;
    settled_send_id_ = std::max(settled_send_id_, next.send_id);
  }
  return settled_send_id_;
}

inline void outbound::release_first() {
  const unit& done = units_.front();
  weight_ -= weight_of(done.data.size());
  settled_send_id_ = std::max(settled_send_id_, done.send_id);
  units_.pop_front();
  unsettled_ = std::max(unsettled_, ++first_);
}

void outbound::shrink() {
  if (!empty())
    return;
  units_.shrink();
  copies_.shrink();
  for (const auto& each : rails_)
    each->out.units.shrink();
}

// -- Choosing rails ------------------------------------------------------------------------------

inline void outbound::assign(unit& next, std::uint64_t number) {
  next.via = main_;
  next.leaves_at = UINT64_MAX;
  next.metered = striping_ && next.data.size() >= least_bulk;
  if (next.metered) {
    const auto now = owner_.now();
    next.via = &quickest_for(next.data.size(), now);
    next.via->out.meter.start(next.data.size(), now);
  }
  auto& out = next.via->out;
  const bool none_waiting = out.gone == out.units.size();
  out.units.add(std::uint64_t{number});
  if (none_waiting && next.via->clear_signals())
    transmit(*next.via, next, number);
}

rail& outbound::quickest_for(std::size_t size, time_point now) const {
  const auto cost = [&](const rail& via) {
    const rate_meter& meter = via.out.meter;
    return meter.on_trial(now) ? std::pair{0, static_cast<double>(meter.queued())}
                               : std::pair{1, meter.time_for(size)};
  };
  rail* best = main_;
  for (const auto& each : rails_)
    if (each->open() && cost(*each) < cost(*best))
      best = each.get();
  return *best;
}

void outbound::review_rails() {
  double total = 0;
  int open = 0;
  for (const auto& each : rails_) {
    if (!each->open())
      continue;
    const double speed = each->out.meter.speed();
    total += speed;
    ++open;
    // Switching costs a `seek` and may reorder frames, so only a much quicker rail takes over.
    if (main_ == nullptr || !main_->open() || speed > 2 * main_->out.meter.speed())
      main_ = each.get();
  }
  striping_ = open > 1;
  if (open == 0 || awaits_restart_)
    window_ = 0;
  else if (!striping_)
    window_ = largest_window;
  else
    window_ = static_cast<std::size_t>(
        std::clamp(total * seconds_in_window, smallest_window, double{largest_window}));
}

void outbound::reassign(rail& lost) {
  std::vector numbers(lost.out.units.begin(), lost.out.units.end());
  std::ranges::sort(numbers);
  for (const std::uint64_t number : numbers)
    assign(at(number), number);
}

void outbound::forget_rails() {
  main_ = nullptr;
  window_ = 0;
  awaits_restart_ = !empty();
  for (unit& each : units_) {
    each.confirmed = false;
    each.via = nullptr;
  }
}

bool outbound::restart(std::uint64_t next) {
  if (next > end_ || (awaits_restart_ && next < first_))
    return false;
  if (!std::exchange(awaits_restart_, false))
    return true;
  while (first_ != next)
    release_first();
  copies_.release_before(first_);
  review_rails();
  for (std::uint64_t number = first_; number != end_; ++number)
    assign(at(number), number);
  return true;
}

// -- One rail ------------------------------------------------------------------------------------

void outbound::pump(rail& via) {
  auto& out = via.out;
  while (via.clear_signals() && out.gone != out.units.size())
    transmit(via, at(out.units[out.gone]), out.units[out.gone]);
}

/// If the rail's channel refuses the unit, the rail is left blocked.
inline void outbound::transmit(rail& via, unit& next, std::uint64_t number) {
  channel& chan = *via.chan;
  if (via.out.next != number && !via.took(chan.send_short(header_of(signal::seek, number), {})))
    return;
  via.out.next = number;
  const auto status = next.is_put
                          ? chan.put(region_key{next.header.tag}, next.header.word, next.data)
                          : via.send(next.header, next.data);
  if (!via.took(status))
    return;
  next.leaves_at = status == send_status::posted ? chan.posted() : 0;
  ++via.out.next;
  ++via.out.gone;
}

bool outbound::confirm(rail& via, std::uint64_t count) {
  auto& out = via.out;
  if (count < out.confirmed || count - out.confirmed > out.gone)
    return false;
  std::size_t bulk = 0;
  for (; out.confirmed != count; ++out.confirmed, --out.gone) {
    unit& done = at(out.units.front());
    out.units.pop_front();
    done.confirmed = true;
    bulk += done.metered ? done.data.size() : 0;
  }
  if (bulk != 0) {
    out.meter.finish(bulk, owner_.now());
    review_rails();
  }
  while (!units_.empty() && units_.front().confirmed)
    release_first();
  copies_.release_before(first_);
  return true;
}

std::size_t outbound::oldest_size(const rail& via) const {
  return via.out.units.empty() ? 0 : units_[via.out.units.front() - first_].data.size();
}

} // namespace tutti::detail::rails
