#include "actors/windows/window_link.hpp"

#include "actors/messaging/endpoint.hpp"
#include "actors/windows/window_copier.hpp"

namespace tutti::detail {

namespace {

/// Window frames go in the endpoint's queue for letters, since like those they have their own
/// credit.
struct window_letter final : letter {
  ~window_letter() override {
    if (unsent)
      *unsent -= body.size();
  }

  unsent_bytes unsent;
};

// An origin's messages to an endpoint. They bring their own handlers, as the endpoint knows no
// windows.

struct copy_request {
  void visit(endpoint& target) {
    if (!target.starts_transfers())
      return window_copier::hand_back(std::move(job), window_copy::outcome::not_now);
    target.extension<window_copier>().start(std::move(job));
    target.make_progress();
  }

  std::unique_ptr<window_copy> job;
};

struct origin_closed {
  void visit(endpoint& target) const {
    if (was_granted)
      return target.extension<window_copier>().forget(origin);
    target.take_back([this](const frame_header& each) {
      return kind_of(each) == frame_kind::window && window_header::of(each).from == origin;
    });
    target.make_progress();
  }

  window_side_id origin;
  bool was_granted;
};

struct writer_query {
  void visit(endpoint& target) const {
    if (window_side* const side = sides.find(asker))
      side->on_writer_checked(peer, target.extension<window_copier>().peer_is_copying());
  }

  const window_table& sides;
  window_side_id asker;
  process_id peer;
};

} // namespace

window_table::window_table(endpoint_table& endpoints) : endpoints_(endpoints) {
  endpoints.handle_frames(frame_kind::window, frame_kind::window, *this);
  endpoints.add_observer(*this);
}

// IDs start at random, so that a key from another job names nothing.
window_side_id window_table::new_id() {
  const std::lock_guard lock{guard_};
  if (last_id_ == 0)
    last_id_ = random_number() >> 1;
  return window_side_id{++last_id_};
}

void window_table::enter(window_side_id id, window_side& side) {
  const std::lock_guard lock{guard_};
  sides_[id] = &side;
}

void window_table::leave(window_side_id id) {
  const std::lock_guard lock{guard_};
  sides_.erase(id);
}

window_side* window_table::find(window_side_id id) const {
  const std::lock_guard lock{guard_};
  const auto found = sides_.find(id);
  return found != sides_.end() ? found->second : nullptr;
}

void window_table::on_frame(frame&& received, process_id peer) {
  const auto header = window_header::of(received.header());
  window_side* const side = find(header.to);
  if (header.step == window_step::attach) {
    // The peer's endpoint is the caller, so the copier is touched only by its own actor.
    const copy_paths paths = endpoints_.find(peer)->extension<window_copier>().admit_peer();
    if (side != nullptr)
      return side->on_attach(std::move(received), peer, paths);
    return window_link{endpoints_, peer}.send({window_step::refuse, header.from, header.to});
  }
  if (side != nullptr)
    side->on_frame(std::move(received), peer);
  else if (header.step == window_step::grant)
    window_link{endpoints_, peer}.send({window_step::release, header.from, header.to});
}

void window_table::on_endpoint_closed(process_id peer, const fault& why) {
  const std::lock_guard lock{guard_};
  for (const auto& [id, side] : sides_)
    side->on_peer_gone(why, peer);
}

void window_link::send(const window_header& header, byte_view body, unsent_bytes unsent) const {
  endpoint* const target = endpoints.find(peer);
  if (target == nullptr)
    return;
  auto next = std::make_unique<window_letter>();
  next->header = header_of(frame_kind::window, static_cast<std::uint64_t>(header.from));
  next->header.context = static_cast<std::uint32_t>(header.step) | header.detail << 8;
  next->header.tag = static_cast<std::uint64_t>(header.to);
  next->append_bytes(body);
  if (unsent)
    *unsent += body.size();
  next->unsent = std::move(unsent);
  target->post<endpoint::send_letter>(std::move(next));
}

void window_link::copy(std::unique_ptr<window_copy> job) const {
  if (endpoint* const target = endpoints.find(peer))
    return target->post<copy_request>(std::move(job));
  window_copier::hand_back(std::move(job), window_copy::outcome::never);
}

void window_link::forget(window_side_id origin, bool was_granted) const {
  if (endpoint* const target = endpoints.find(peer))
    target->post<origin_closed>(origin, was_granted);
}

void window_link::reject(const frame_header& culprit) const {
  if (endpoint* const target = endpoints.find(peer))
    target->post<endpoint::force_close>(protocol_broken(culprit));
}

bool window_link::ask_if_writing(const window_table& sides, window_side_id asker) const {
  endpoint* const target = endpoints.find(peer);
  if (target != nullptr)
    target->post<writer_query>(sides, asker, peer);
  return target != nullptr;
}

} // namespace tutti::detail
