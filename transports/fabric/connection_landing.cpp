// How the data of large messages gets from a fabric into the receiver's buffer.

#include "transports/fabric/connection.hpp"

#include <algorithm>

namespace tutti::detail::fabric {

namespace {

// At 400 Gb/s, that keeps a rail busy through a round trip of 160 microseconds.
constexpr std::size_t read_size = 1 << 20;
constexpr int reads_per_rail = 8;

} // namespace

bool connection::is_landing(region_key key) const {
  return std::ranges::any_of(incoming_, [key](const auto& each) { return each.where.key == key; });
}

/// Where a put is to be written. Empty if it is to be dropped.
std::span<std::byte> connection::place_of(const placement& where) {
  const auto region = exposed_.find(where.key);
  if (region == exposed_.end())
    return {};
  const auto memory = region->second;
  if (where.offset <= memory.size() && where.size <= memory.size() - where.offset)
    return memory.subspan(where.offset, where.size);
  on_failure("the peer wrote out of bounds");
  return {};
}

void connection::forget(const incoming_put& put) {
  incoming_.erase(std::ranges::find(incoming_, &put, [](const auto& each) { return &each; }));
}

void connection::on_piece(const placement& where, byte_view data) {
  if (const auto place = place_of(where); !place.empty()) {
    copy_bytes(place.data(), data.data(), data.size());
    sink().on_landed(where.key, data.size());
  }
}

// -- By our reads --------------------------------------------------------------------------------

void connection::on_offer(const placement& where, byte_reader descriptors) {
  const auto place = place_of(where);
  if (place.empty() || phase_ != phase::open)
    return send_internal(message_kind::answer, bytes_of(offer_answer{where.put_id}));
  incoming_put& put = incoming_.emplace_back(incoming_put{where, place});
  put.unread = {place};
  std::string descriptor;
  for (std::uint16_t rail = 0; rail < peer_->peers.size() && descriptors.list(descriptor); ++rail)
    if (!descriptor.empty() && peer_->peers[rail])
      add_source(put, rail, std::as_bytes(std::span{descriptor}));
  read_on(put);
}

void connection::add_source(incoming_put& put, std::uint16_t rail, byte_view descriptor) {
  auto key = peer_->peers[rail]->import(descriptor);
  if (!key)
    return;
  if (auto local = worker_.register_local(rail, put.place, use::target))
    put.sources.push_back({rail, std::move(*key), std::move(*local)});
}

/// Each read takes the rail with the fewest under way, so that each carries what its speed allows.
void connection::read_on(incoming_put& put) {
  const bool wanted = phase_ == phase::open && exposed_.contains(put.where.key);
  while (wanted && !put.unread.empty()) {
    const auto from = std::ranges::min_element(put.sources, {}, [](const auto& each) {
      return each.usable ? each.reads : reads_per_rail;
    });
    if (from == put.sources.end() || !from->usable || from->reads == reads_per_rail)
      break;
    // A library that has registered nothing does so for each read, so it gets as few as possible.
    const auto size = from->local ? read_size : (put.place.size() - 1) / put.sources.size() + 1;
    auto& rest = put.unread.back();
    task& op = worker_.new_task(task::type::read_put, *this);
    op.rail = from->rail;
    op.landing = &put;
    op.bytes =
        rest.first(std::min({rest.size(), size, worker_.rail(op.rail).traits().max_transfer}));
    op.local = from->local.get();
    op.remote = from->key.get();
    op.offset = op.bytes.data() - put.place.data();
    const auto status = start(op);
    from->usable = status != send_status::failed;
    if (from->usable && (rest = rest.subspan(op.bytes.size())).empty())
      put.unread.pop_back();
    status == send_status::posted ? void(++from->reads) : worker_.free(op);
  }
  if (std::ranges::any_of(put.sources, &incoming_put::source::reads))
    return;
  const placement where = put.where;
  const offer_answer answer{where.put_id, wanted && !put.unread.empty(), put.failed_rails};
  const bool is_whole = put.unread.empty();
  forget(put);
  send_internal(message_kind::answer, bytes_of(answer));
  // Reported even for concealed memory, whose owner may be waiting for `is_landing` to end.
  if (answer.wants_pieces == 0)
    sink().on_landed(where.key, is_whole ? where.size : 0);
}

void connection::on_read(incoming_put& put, std::uint16_t rail, std::span<std::byte> part,
                         const std::string& failure) {
  auto& from = *std::ranges::find(put.sources, rail, &incoming_put::source::rail);
  --from.reads;
  if (!failure.empty()) {
    from.usable = false;
    put.unread.push_back(part);
    put.failed_rails |= 1U << rail;
    rail == 0 ? on_failure(failure) : void(rails_ &= ~(1U << rail));
  }
  read_on(put);
}

// -- By the library's own rendezvous -------------------------------------------------------------

void connection::on_loan(const placement& where, loan data) {
  const auto place = place_of(where);
  if (place.empty() || phase_ != phase::open)
    return;
  task& op = worker_.new_task(task::type::fetch, *this);
  op.landing = &incoming_.emplace_back(incoming_put{where, place, std::move(data)});
  op.bytes = place;
  if (const auto status = start(op); status != send_status::posted)
    on_ended(op, status == send_status::done ? "" : worker_.rail(0).last_failure());
}

// On one host a library copies from the sender's memory, whether or not that is still lent. A
// sender that has taken it back has said so before, and that note is in our socket by now.
void connection::on_fetched(incoming_put& put, const std::string& failure) {
  const placement where = put.where;
  forget(put);
  if (control_)
    control_->read_now();
  const bool is_whole = failure.empty() && !loans_recalled_;
  if (!is_whole)
    on_failure(failure.empty() ? "the peer has taken its data back" : failure);
  sink().on_landed(where.key, is_whole ? where.size : 0);
}

} // namespace tutti::detail::fabric
