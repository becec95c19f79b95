#include "rails/bundle.hpp"

#include "rails/recruiter.hpp"

#include <algorithm>

namespace tutti::detail::rails {

namespace {

// Open and lost together. Lost ones only pile up if the peer does not answer for them.
constexpr std::size_t most_rails_known = 64;

channel_limits limits_over(const channel& first) {
  channel_limits limits = first.limits();
  limits.max_put = std::min(limits.max_put, largest_put);
  return limits;
}

} // namespace

bundle::bundle(poller& owner, name id, std::unique_ptr<channel> first,
               switchboard::rail_terms terms)
    : channel(limits_over(*first)), owner_(owner), id_(std::move(id)), terms_(terms),
      out_(owner, rails_), in_(largest_window + 2 * std::max(largest_put, limits().max_packed)) {
  plain_.before = first->posted();
  rail::listener& self = *this;
  rails_.push_back(std::make_unique<rail>(self, 0, std::move(first)));
}

bundle::~bundle() {
  owner_.forget(*this);
}

void bundle::employ(std::unique_ptr<recruiter> helper) {
  recruiter_ = std::move(helper);
}

std::size_t bundle::rails() const {
  return std::ranges::count_if(rails_, &rail::open);
}

bool bundle::would_take(std::uint32_t number) const {
  return !closed_ && rails() < terms_.most && rails_.size() < most_rails_known &&
         std::ranges::find(rails_, number, &rail::id) == rails_.end() &&
         std::ranges::find(epitaphs_, number, &epitaph::rail) == epitaphs_.end();
}

void bundle::add(std::uint32_t number, std::unique_ptr<channel> line) {
  start_numbering();
  rail::listener& self = *this;
  rail& fresh = *rails_.emplace_back(std::make_unique<rail>(self, number, std::move(line)));
  for (const auto& [key, region] : in_.exposed)
    fresh.line->expose(*region);
  for (const auto& each : rails_)
    if (!each->open())
      fresh.say(header_of(signal::lost, each->in.received, each->id));
  // The far end may never learn that this one has joined.
  probe(fresh);
}

void bundle::start_numbering() {
  if (std::exchange(numbering_, true))
    return;
  out_.review();
  rails_.front()->say(header_of(signal::begin));
}

void bundle::for_each_open(function_ref<void(rail&)> visit) {
  for (const auto& each : rails_)
    if (each->open())
      visit(*each);
}

// -- Sending -------------------------------------------------------------------------------------

send_status bundle::send_short(const frame_header& header, byte_view payload) {
  return numbering_ ? send_packed(header, payload.size(), copy_of(payload))
                    : note_plain(first_line().send_short(header, payload));
}

send_status bundle::send_packed(const frame_header& header, std::size_t size, packer pack) {
  if (!numbering_)
    return note_plain(first_line().send_packed(header, size, pack));
  if (const auto room = make_room(); room != send_status::done)
    return room;
  return out_.send(header, size, pack, posted() + 1) ? send_status::done : count_posted();
}

send_status bundle::put(region_key key, std::uint64_t offset, byte_view data) {
  if (!numbering_)
    return note_plain(first_line().put(key, offset, data));
  if (const auto room = make_room(); room != send_status::done)
    return room;
  out_.put(key, offset, data, posted() + 1);
  return count_posted();
}

send_status bundle::note_plain(send_status status) {
  wants_room_ |= status == send_status::no_resource;
  if (status != send_status::posted)
    return status;
  ++plain_.posted;
  return count_posted();
}

send_status bundle::make_room() {
  if (closed_)
    return send_status::failed;
  keep_ticking();
  if (out_.has_room())
    return send_status::done;
  wants_room_ = true;
  return send_status::no_resource;
}

void bundle::return_borrowed() {
  out_.copy_borrowed();
  for_each_open([](rail& each) { each.line->return_borrowed(); });
}

void bundle::on_progress(rail& from) {
  if (from.id == 0)
    plain_.sent = std::min(plain_.posted, std::max(from.out.left, plain_.before) - plain_.before);
  out_.pump(from);
  report();
}

void bundle::report() {
  const auto sent =
      plain_.sent != plain_.posted ? plain_.sent : std::max(plain_.sent, out_.settled());
  if (sent > reported_)
    sink().on_sent(reported_ = sent);
  if (wants_room_ && (!numbering_ || out_.has_room())) {
    wants_room_ = false;
    sink().on_room();
  }
}

// -- Receiving -----------------------------------------------------------------------------------

void bundle::expose(const exposed_region& region) {
  in_.exposed.try_emplace(region.key, &region);
  for_each_open([&](rail& each) { each.line->expose(region); });
}

void bundle::conceal(region_key key) {
  in_.exposed.erase(key);
  for_each_open([&](rail& each) { each.line->conceal(key); });
}

void bundle::on_landed(rail& from, landing what) {
  if (is_plain(from))
    sink().on_landed(what.key, what.size);
  else
    from.in.landed = what;
}

void bundle::on_frame(rail& from, frame&& arrived) {
  const frame_header header = arrived.header();
  const std::size_t size = arrived.payload().size();
  if (is_plain(from) && header.kind != static_cast<std::uint8_t>(signal::begin))
    return sink().on_frame(std::move(arrived));
  from.health.heard = true;
  from.health.probed = false;
  if (is_signal(header) ? size != 0 || !on_signal(from, header)
                        : !in_.take(count_unit(from, size), std::move(arrived), sink()))
    close("the peer's rails do not keep to Tutti's protocol");
}

/// Returns its number.
std::uint64_t bundle::count_unit(rail& from, std::size_t size) {
  ++from.in.received;
  from.in.unreported += weight_of(size);
  // A small unit that others have waited for holds up the sender's window too.
  if (from.in.unreported >= least_bulk || in_.has_copies())
    owner_.flush_soon(*this);
  keep_ticking();
  return from.in.next++;
}

bool bundle::on_signal(rail& from, const frame_header& header) {
  switch (static_cast<signal>(header.kind)) {
  case signal::begin:
    if (!is_plain(from))
      return false;
    start_numbering();
    in_.begin(sink());
    owner_.flush_soon(*this);
    return true;
  case signal::seek:
    from.in.next = header.word;
    return true;
  case signal::piece:
    from.in.next = header.word;
    // However small it is, its sender waits for the receipt.
    return in_.take(count_unit(from, least_bulk), std::exchange(from.in.landed, {}),
                    header.tag != 0, sink());
  case signal::receipt:
    if (!out_.confirm(from, header.word))
      return false;
    report();
    return true;
  case signal::probe:
    from.send_receipt();
    return true;
  default:
    return on_lost(from, header);
  }
}

void bundle::flush(bool) {
  in_.tidy();
  if (!closed_)
    send_receipts();
}

void bundle::send_receipts() {
  for_each_open([](rail& each) {
    if (each.in.unreported != 0)
      each.send_receipt();
  });
}

} // namespace tutti::detail::rails
