#include "transports/multirail/multirail_channel.hpp"

#include "transports/multirail/rail_dialer.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// Limits open and lost rails together. Lost ones pile up only if the peer never confirms them.
constexpr std::size_t most_rails_known = 64;

channel_limits limits_over(channel_limits limits) {
  limits.max_put = std::min(limits.max_put, largest_put);
  return limits;
}

} // namespace

/// The `channel` that an endpoint holds. The multi-rail channel may outlive it, to say farewell.
class multirail_channel::handle final : public channel {
public:
  explicit handle(std::unique_ptr<multirail_channel> made)
      : channel(made->limits_), multirail_(std::move(made)) {
    multirail_->handle_ = this;
  }

  ~handle() override {
    multirail_->handle_ = nullptr;
    if (observer& user = multirail_->observer_; !multirail_->closed_)
      user.on_released(std::move(multirail_));
  }

  using channel::sink;

  send_status send_short(const frame_header& header, byte_view payload) override {
    if (const auto room = multirail_->make_room(); room != send_status::done) [[unlikely]]
      return room;
    return multirail_->out_.send(header, payload, posted() + 1) ? send_status::done
                                                                : count_posted();
  }

  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override {
    if (const auto room = multirail_->make_room(); room != send_status::done)
      return room;
    return multirail_->out_.send(header, size, pack, posted() + 1) ? send_status::done
                                                                   : count_posted();
  }

  send_status put(region_key key, std::uint64_t offset, byte_view data) override {
    if (const auto room = multirail_->make_room(); room != send_status::done || data.empty())
      return room;
    multirail_->out_.put(key, offset, data, posted() + 1);
    return count_posted();
  }

  void return_borrowed() override { multirail_->return_borrowed(); }
  void expose(const exposed_region& region) override { multirail_->expose(region); }
  void conceal(region_key key) override { multirail_->conceal(key); }
  close_reason why_closed() const override { return multirail_->why_closed(); }
  std::size_t rails() const override { return multirail_->rails(); }

private:
  std::unique_ptr<multirail_channel> multirail_;
};

std::unique_ptr<channel> multirail_channel::channel_of(std::unique_ptr<multirail_channel> made) {
  return std::make_unique<handle>(std::move(made));
}

multirail_channel::multirail_channel(poller& owner, observer& user, process_id peer,
                                     const channel_limits& limits, rail_settings settings)
    : owner_(owner), observer_(user), peer_(peer), limits_(limits_over(limits)),
      most_rails_(settings.most), tick_(tick_for(settings.liveness)), out_(owner, rails_),
      in_(largest_window + 2 * std::max(largest_put, limits.max_packed)) {}

multirail_channel::~multirail_channel() {
  owner_.forget(*this);
}

inline channel_sink& multirail_channel::sink() {
  return handle_ != nullptr ? handle_->sink() : null_sink_;
}

// -- Rails ---------------------------------------------------------------------------------------

void multirail_channel::replace_rails(std::unique_ptr<channel> chan) {
  stop_rail_dialer();
  abort_rails();
  for_each_open([this](rail& each) { release_channel(each); });
  out_.forget_rails();
  in_.forget_early();
  rails_.clear();
  closed_rails_.clear();
  stalled_ = false;
  ticks_unanswered_ = 0;
  rail& fresh = join(0, std::move(chan));
  fresh.send_signal(header_of(signal::restart, in_.next()));
  if (lingers_)
    fresh.send_signal(header_of(signal::farewell, out_.end()));
  keep_ticking();
}

void multirail_channel::set_rail_dialer(std::unique_ptr<rail_dialer> added) {
  rail_dialer_ = std::move(added);
}

void multirail_channel::stop_rail_dialer() {
  if (!rail_dialer_)
    return;
  rail_dialer_->stop();
  owner_.dispose(std::move(rail_dialer_));
}

std::size_t multirail_channel::rails() const {
  return std::ranges::count_if(rails_, &rail::open);
}

bool multirail_channel::would_take(std::uint32_t number) const {
  return !lingers_ && rails() != 0 && rails() < most_rails_ && rails_.size() < most_rails_known &&
         std::ranges::find(rails_, number, &rail::id) == rails_.end() &&
         std::ranges::find(closed_rails_, number, &closed_rail::rail) == closed_rails_.end();
}

void multirail_channel::add(std::uint32_t number, std::unique_ptr<channel> chan) {
  rail& fresh = join(number, std::move(chan));
  peak_rails_ = std::max(peak_rails_, rails());
  for (const auto& each : rails_)
    if (!each->open())
      fresh.send_signal(header_of(signal::lost, each->in.received, each->id));
  // Probed at once, since the handshake may never finish at the far end.
  probe(fresh);
}

rail& multirail_channel::join(std::uint32_t number, std::unique_ptr<channel> chan) {
  rail::listener& self = *this;
  rail& fresh = *rails_.emplace_back(std::make_unique<rail>(self, number, std::move(chan)));
  for (const auto& [key, region] : in_.exposed)
    fresh.chan->expose(*region);
  out_.review_rails();
  return fresh;
}

void multirail_channel::for_each_open(function_ref<void(rail&)> action) {
  for (const auto& each : rails_)
    if (each->open())
      action(*each);
}

// -- Sending -------------------------------------------------------------------------------------

inline send_status multirail_channel::make_room() {
  if (closed_) [[unlikely]]
    return send_status::failed;
  keep_ticking();
  if (out_.has_room()) [[likely]]
    return send_status::done;
  wants_room_ = true;
  return send_status::no_resource;
}

void multirail_channel::return_borrowed() {
  out_.copy_borrowed();
  for_each_open([](rail& each) { each.chan->return_borrowed(); });
}

void multirail_channel::on_progress(rail& from) {
  out_.pump(from);
  report();
}

void multirail_channel::report() {
  if (handle_ != nullptr && reported_ != handle_->posted())
    if (const auto sent = out_.settled(); sent > reported_)
      sink().on_sent(reported_ = sent);
  if (wants_room_ && out_.has_room()) {
    wants_room_ = false;
    sink().on_room();
  }
}

// -- Receiving -----------------------------------------------------------------------------------

void multirail_channel::expose(const exposed_region& region) {
  in_.exposed.try_emplace(region.key, &region);
  for_each_open([&](rail& each) { each.chan->expose(region); });
}

void multirail_channel::conceal(region_key key) {
  in_.exposed.erase(key);
  for_each_open([&](rail& each) { each.chan->conceal(key); });
}

void multirail_channel::on_landed(rail& from, landing what) {
  from.health.heard = true;
  from.health.probed = false;
  const std::uint64_t number = count_unit(from, what.size);
  // The put's sender waits for the receipt, so send it before the actors work on the data.
  from.send_receipt();
  after_input(in_.take(number, what, sink()));
}

void multirail_channel::on_frame(rail& from, frame&& arrived) {
  const frame_header& header = arrived.header();
  const std::size_t size = arrived.payload().size();
  from.health.heard = true;
  from.health.probed = false;
  if (is_signal(header)) [[unlikely]]
    return after_input(size == 0 && on_signal(from, header));
  after_input((header.receipt == 0 || on_receipt(from, from.out.confirmed + header.receipt)) &&
              in_.take(count_unit(from, size), std::move(arrived), sink()));
}

inline void multirail_channel::after_input(bool valid) {
  if (!valid) [[unlikely]]
    close(close_reason::broken, "the peer's rails do not keep to Tutti's protocol");
  else if (in_.next() >= last_unit_) [[unlikely]]
    close(close_reason::peer_gone, "connection closed");
}

/// Counts a unit that has arrived, and returns its number.
inline std::uint64_t multirail_channel::count_unit(rail& from, std::size_t size) {
  ++from.in.received;
  from.in.unreported += weight_of(size);
  // With several rails, receipts go out early: they measure each rail's speed, and a small unit
  // that others have waited for holds up the sender's window.
  if (from.in.unreported >= (rails_.size() > 1 ? least_bulk : most_unreported) || in_.has_copies())
    owner_.flush_soon(*this);
  keep_ticking();
  return from.in.next++;
}

inline bool multirail_channel::on_receipt(rail& from, std::uint64_t count) {
  // A repeated count only answers a probe, which ends a stall only if nothing is unconfirmed.
  if (count != from.out.confirmed || out_.empty())
    note_answer();
  if (!out_.confirm(from, count))
    return false;
  report();
  return true;
}

bool multirail_channel::on_signal(rail& from, const frame_header& header) {
  switch (static_cast<signal>(header.kind)) {
  case signal::restart:
    if (from.id != 0 || from.in.received != 0 || !out_.restart(header.word))
      return false;
    note_answer();
    report();
    return true;
  case signal::seek:
    from.in.next = header.word;
    return true;
  case signal::farewell:
    last_unit_ = lingers_ ? 0 : header.word;
    return true;
  case signal::receipt:
    return on_receipt(from, header.word);
  case signal::probe:
    from.send_receipt();
    return true;
  default:
    return on_lost(from, header);
  }
}

void multirail_channel::flush(bool) {
  in_.tidy();
  for_each_open([](rail& each) {
    if (each.in.unreported != 0)
      each.send_receipt();
  });
}

// -- Ending --------------------------------------------------------------------------------------

void multirail_channel::linger() {
  lingers_ = true;
  ticks_lingered_ = ticks_unanswered_;
  rail_dialer_.reset();
  out_.void_borrowed();
  for_each_open([](rail& each) { each.chan->return_borrowed(); });
  while (!in_.exposed.empty())
    conceal(in_.exposed.begin()->first);
  for_each_open([this](rail& each) { each.send_signal(header_of(signal::farewell, out_.end())); });
  keep_ticking();
}

void multirail_channel::abort_rails() {
  for_each_open([](rail& each) { each.chan->abort(); });
}

void multirail_channel::close(close_reason why, std::string cause) {
  if (std::exchange(closed_, true))
    return;
  why_closed_ = why;
  ticker_.stop();
  stop_rail_dialer();
  // Unless the peer has said farewell, it could take an orderly close for our death.
  if (last_unit_ == UINT64_MAX)
    abort_rails();
  for_each_open([this](rail& each) { release_channel(each); });
  observer_.on_over(*this);
  sink().on_closed(std::move(cause));
}

} // namespace tutti::detail::rails
