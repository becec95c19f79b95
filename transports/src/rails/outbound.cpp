#include "rails/outbound.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// Small frames wait behind the window, so on slow links it shrinks to what they move in this time.
constexpr double seconds_in_window = 0.1;
constexpr double smallest_window = 1 << 20;

} // namespace

std::span<std::byte> outbound::unit::own_room(std::size_t size) {
  if (size > small.size())
    large = std::make_unique_for_overwrite<std::byte[]>(size);
  const std::span room{large ? large.get() : small.data(), size};
  data = room;
  return room;
}

bool outbound::send(const frame_header& header, std::size_t size, channel::packer pack,
                    std::uint64_t ticket) {
  unit& made = units_.emplace_back();
  made.header = header;
  pack(made.own_room(size));
  weight_ += weight_of(size);
  assign(end() - 1);
  if (made.has_left())
    return true;
  made.ticket = ticket;
  return false;
}

void outbound::put(region_key key, std::uint64_t offset, byte_view data, std::uint64_t ticket) {
  std::size_t done = 0;
  do {
    unit& made = units_.emplace_back();
    made.header = {.tag = static_cast<std::uint64_t>(key), .word = offset + done};
    made.data = data.subspan(done, std::min(data.size() - done, largest_piece));
    made.is_piece = true;
    done += made.data.size();
    made.ticket = done == data.size() ? ticket : 0;
    weight_ += weight_of(made.data.size());
    assign(end() - 1);
  } while (done != data.size());
}

void outbound::copy_borrowed() {
  for (unit& each : units_) {
    if (!each.is_piece || each.confirmed || each.large || each.data.data() == each.small.data())
      continue;
    const byte_view borrowed = each.data;
    copy_of(borrowed)(each.own_room(borrowed.size()));
  }
}

std::uint64_t outbound::settled() {
  for (; unsettled_ != end() && at(unsettled_).has_left(); ++unsettled_)
    settled_ticket_ = std::max(settled_ticket_, at(unsettled_).ticket);
  return settled_ticket_;
}

// -- Choosing rails ------------------------------------------------------------------------------

void outbound::assign(std::uint64_t number) {
  unit& next = at(number);
  next.via = main_;
  next.leaves_at = UINT64_MAX;
  if (const auto size = next.data.size(); size >= least_bulk) {
    const auto now = owner_.now();
    next.via = &quickest_for(size, now);
    next.via->out.meter.start(size, now);
  }
  next.via->out.units.push_back(number);
  pump(*next.via);
}

rail& outbound::quickest_for(std::size_t size, time_point now) const {
  const auto cost = [&](const rail& way) {
    const pace& meter = way.out.meter;
    return meter.on_trial(now) ? std::pair{0, static_cast<double>(meter.queued())}
                               : std::pair{1, meter.time_for(size)};
  };
  rail* best = main_;
  for (const auto& each : rails_)
    if (each->open() && cost(*each) < cost(*best))
      best = each.get();
  return *best;
}

void outbound::review() {
  double total = 0;
  for (const auto& each : rails_) {
    if (!each->open())
      continue;
    const double speed = each->out.meter.speed();
    total += speed;
    // Each change costs a signal, and may make frames wait for each other.
    if (main_ == nullptr || !main_->open() || speed > 2 * main_->out.meter.speed())
      main_ = each.get();
  }
  window_ = static_cast<std::size_t>(
      std::clamp(total * seconds_in_window, smallest_window, double{largest_window}));
}

void outbound::reassign(rail& lost) {
  std::ranges::sort(lost.out.units);
  for (const std::uint64_t number : lost.out.units)
    assign(number);
}

// -- One rail ------------------------------------------------------------------------------------

void outbound::pump(rail& way) {
  auto& out = way.out;
  while (way.clear_signals() && out.gone != out.units.size() && transmit(way, out.units[out.gone]))
    out.next = out.units[out.gone++] + 1;
}

bool outbound::transmit(rail& way, std::uint64_t number) {
  unit& next = at(number);
  channel& line = *way.line;
  if (next.is_piece) {
    // A put into concealed memory lands without a word, so a signal stands for it.
    if (!way.out.half_gone &&
        !way.took(line.put(region_key{next.header.tag}, next.header.word, next.data)))
      return false;
    way.out.half_gone =
        !way.took(line.send_short(header_of(signal::piece, number, next.ticket != 0 ? 1 : 0), {}));
    return !way.out.half_gone;
  }
  if (way.out.next != number && !way.took(line.send_short(header_of(signal::seek, number), {})))
    return false;
  way.out.next = number;
  const auto status = next.data.size() <= line.limits().max_short
                          ? line.send_short(next.header, next.data)
                          : line.send_packed(next.header, next.data.size(), copy_of(next.data));
  if (!way.took(status))
    return false;
  next.leaves_at = status == send_status::posted ? line.posted() : 0;
  return true;
}

bool outbound::confirm(rail& way, std::uint64_t count) {
  auto& out = way.out;
  if (count < out.confirmed || count - out.confirmed > out.gone)
    return false;
  std::size_t bulk = 0;
  for (; out.confirmed != count; ++out.confirmed, --out.gone) {
    unit& done = at(out.units.front());
    out.units.pop_front();
    done.confirmed = true;
    bulk += done.data.size() >= least_bulk ? done.data.size() : 0;
  }
  if (bulk != 0) {
    out.meter.finish(bulk, owner_.now());
    review();
  }
  settled();
  for (; !units_.empty() && units_.front().confirmed; ++first_) {
    weight_ -= weight_of(units_.front().data.size());
    units_.pop_front();
  }
  return true;
}

} // namespace tutti::detail::rails
