#include "actors/windows/window_link.hpp"

#include "actors/messaging/endpoint.hpp"
#include "actors/node/node_core.hpp"

namespace tutti::detail {

namespace {

/// Window frames share the queue of the courier's letters, since they too have their own credit.
struct window_letter final : letter {
  ~window_letter() override {
    if (tally)
      *tally -= body.size();
  }

  unsent_bytes tally;
};

} // namespace

// They start at random, so that a key from another job names nothing.
party_id window_table::new_id() {
  const std::lock_guard lock{guard_};
  if (last_id_ == 0) {
    std::memcpy(&last_id_, random_bytes(sizeof last_id_).data(), sizeof last_id_);
    last_id_ >>= 1;
  }
  return party_id{++last_id_};
}

void window_table::enter(party_id id, window_party& party) {
  const std::lock_guard lock{guard_};
  parties_[id] = &party;
}

void window_table::leave(party_id id) {
  const std::lock_guard lock{guard_};
  parties_.erase(id);
}

window_party* window_table::find(party_id id) const {
  const std::lock_guard lock{guard_};
  const auto found = parties_.find(id);
  return found != parties_.end() ? found->second : nullptr;
}

void window_table::on_peer_gone(const fault& why, process_id peer) const {
  const std::lock_guard lock{guard_};
  for (const auto& [id, party] : parties_)
    party->on_peer_gone(why, peer);
}

void window_link::send(const window_header& header, byte_view body, unsent_bytes tally) const {
  endpoint* const way = node.find_endpoint(peer);
  if (way == nullptr)
    return;
  auto next = std::make_unique<window_letter>();
  next->header = header_of(frame_kind::window, static_cast<std::uint64_t>(header.from));
  next->header.context = static_cast<std::uint32_t>(header.step) | header.detail << 8;
  next->header.tag = static_cast<std::uint64_t>(header.to);
  next->append_bytes(body);
  if (tally)
    *tally += body.size();
  next->tally = std::move(tally);
  way->post<endpoint::mail>(std::move(next));
}

void window_link::copy(std::unique_ptr<window_copy> job) const {
  if (endpoint* const way = node.find_endpoint(peer))
    return way->post<endpoint::copy_for_view>(std::move(job));
  window_copier::hand_back(std::move(job), window_copy::outcome::never);
}

void window_link::forget(party_id view, bool had_lease) const {
  if (endpoint* const way = node.find_endpoint(peer))
    way->post<endpoint::view_closed>(view, had_lease);
}

void window_link::reject(const frame_header& culprit) const {
  if (endpoint* const way = node.find_endpoint(peer))
    way->post<endpoint::given_up>(protocol_broken(culprit));
}

bool window_link::direct() const {
  const endpoint* const way = node.find_endpoint(peer);
  return way != nullptr && way->copier().direct() != nullptr;
}

memory_domain* window_link::domain() const {
  const endpoint* const way = node.find_endpoint(peer);
  native_access* const native = way != nullptr ? way->copier().native() : nullptr;
  return native != nullptr ? &native->domain() : nullptr;
}

bool window_link::may_still_write() const {
  const endpoint* const way = node.find_endpoint(peer);
  return way != nullptr && way->copier().peer_is_inside();
}

// -- The endpoint's side -------------------------------------------------------------------------

void endpoint::on_window_frame(frame& lease) {
  const auto header = window_header::of(lease.header());
  if (header.step == window_step::attach)
    copier_.note_guest();
  if (window_party* const party = node_.windows().find(header.to))
    party->on_frame(std::move(lease), peer_);
  else if (header.step == window_step::attach)
    window_link{node_, peer_}.send({window_step::refuse, header.from, header.to});
  else if (header.step == window_step::grant)
    window_link{node_, peer_}.send({window_step::release, header.from, header.to});
}

void endpoint::handle(copy_for_view& message) {
  if (refusal_ || break_.under_way())
    return window_copier::hand_back(std::move(message.job), window_copy::outcome::not_now);
  copier_.start(std::move(message.job));
  carry_on();
}

void endpoint::handle(view_closed& message) {
  if (message.had_lease)
    return copier_.forget(message.view);
  letters_.take_back([&](const frame_header& each) {
    return kind_of(each) == frame_kind::window && window_header::of(each).from == message.view;
  });
  carry_on();
}

} // namespace tutti::detail
