#include "actors/windows/window_link.hpp"

#include "actors/messaging/endpoint.hpp"
#include "actors/windows/window_copier.hpp"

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

// A view's messages to an endpoint. They bring their own handlers, as the endpoint knows no
// windows.

struct copy_for_view {
  void visit(endpoint& way) {
    if (!way.starts_transfers())
      return window_copier::hand_back(std::move(job), window_copy::outcome::not_now);
    way.extension<window_copier>().start(std::move(job));
    way.carry_on();
  }

  std::unique_ptr<window_copy> job;
};

struct view_closed {
  void visit(endpoint& way) const {
    if (had_lease)
      return way.extension<window_copier>().forget(view);
    way.take_back([this](const frame_header& each) {
      return kind_of(each) == frame_kind::window && window_header::of(each).from == view;
    });
    way.carry_on();
  }

  party_id view;
  bool had_lease;
};

} // namespace

window_table::window_table(endpoint_table& endpoints) : endpoints_(endpoints) {
  endpoints.handle_frames(frame_kind::window, frame_kind::window, *this);
  endpoints.add_observer(*this);
}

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

void window_table::on_frame(frame&& lease, process_id peer) {
  const auto header = window_header::of(lease.header());
  if (header.step == window_step::attach)
    endpoints_.find(peer)->extension<window_copier>().note_guest();
  if (window_party* const party = find(header.to))
    party->on_frame(std::move(lease), peer);
  else if (header.step == window_step::attach)
    window_link{endpoints_, peer}.send({window_step::refuse, header.from, header.to});
  else if (header.step == window_step::grant)
    window_link{endpoints_, peer}.send({window_step::release, header.from, header.to});
}

void window_table::on_written_off(process_id peer, const fault& why) {
  const std::lock_guard lock{guard_};
  for (const auto& [id, party] : parties_)
    party->on_peer_gone(why, peer);
}

void window_link::send(const window_header& header, byte_view body, unsent_bytes tally) const {
  endpoint* const way = endpoints.find(peer);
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
  if (endpoint* const way = endpoints.find(peer))
    return way->post<copy_for_view>(std::move(job));
  window_copier::hand_back(std::move(job), window_copy::outcome::never);
}

void window_link::forget(party_id view, bool had_lease) const {
  if (endpoint* const way = endpoints.find(peer))
    way->post<view_closed>(view, had_lease);
}

void window_link::reject(const frame_header& culprit) const {
  if (endpoint* const way = endpoints.find(peer))
    way->post<endpoint::given_up>(protocol_broken(culprit));
}

bool window_link::direct() const {
  endpoint* const way = endpoints.find(peer);
  return way != nullptr && way->extension<window_copier>().direct() != nullptr;
}

memory_domain* window_link::domain() const {
  endpoint* const way = endpoints.find(peer);
  native_access* const native = way != nullptr ? way->extension<window_copier>().native() : nullptr;
  return native != nullptr ? &native->domain() : nullptr;
}

bool window_link::may_still_write() const {
  endpoint* const way = endpoints.find(peer);
  return way != nullptr && way->extension<window_copier>().peer_is_inside();
}

} // namespace tutti::detail
