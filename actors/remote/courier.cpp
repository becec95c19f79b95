#include "actors/remote/courier.hpp"

#include "actors/messaging/endpoint.hpp"
#include "actors/remote/mail_room.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

// With `more`, it is destroyed as what it is. As a probe, it is cancelled when it is dropped.
courier_call::courier_call(courier& mail, process_id peer, std::string text)
    : operation(mail.node(), operation_kind::probe, traffic::control, {.peer = peer}),
      what(std::move(text)) {
  owning_actor = &mail;
  more();
}

courier::courier(node_context& node, endpoint_table& endpoints, message_router& messages)
    : pinned("tutti.courier", node.loop()),
      room_(std::make_unique<mail_room>(node, endpoints, messages, *this)) {
  endpoints.handle_frames(frame_kind::letter, frame_kind::letter_part, *this);
  endpoints.add_observer(*this);
}

courier::~courier() = default;

node_context& courier::node() const {
  return room_->node;
}

void courier::warn(warning_kind kind, std::string text) const {
  room_->office.later(
      [kind, text = std::move(text)](mail_room& room) { room.reports.warn(text, kind); });
}

void courier::warn_of_slow_code() const {
  // The office owns the driver, and so the driver must not own it.
  node().threads().on_slow_code(
      [office = room_->office.weak_from_this(),
       limit = node().values().stall_limit](const char* code, duration took) {
        const auto open = office.lock();
        if (!open || took <= limit)
          return;
        open->later([code, limit](mail_room& room) {
          ++room.stalls;
          room.reports.warn(
              fmt::format("{} kept other callbacks waiting for more than stall_limit ({})", code,
                          std::chrono::duration_cast<std::chrono::milliseconds>(limit)),
              warning_kind::slow_callback);
        });
      });
}

bool courier::closed() const {
  return room_->office.closed();
}

void courier::pass_warnings_to(const courier& first, std::string prefix) {
  room_->reports.pass_on = [&office = first.room().office, prefix = std::move(prefix)](
                               const std::string& text, warning_kind kind) {
    office.later([line = prefix + text, kind](mail_room& room) { room.reports.warn(line, kind); });
  };
}

void courier::run() {
  drain<outbound, arrived>();
}

void courier::handle(outbound& message) {
  room_->outbox.accept(std::move(message.next));
}

void courier::handle(arrived& message) {
  if (closed())
    return;
  const auto payload = message.lease.payload();
  auto& parts = room_->peers[message.peer].parts;
  if (parts.size() + payload.size() > largest_letter) [[unlikely]] {
    parts = std::vector<std::byte>{};
    return room_->peers.disown(message.peer, protocol_broken("a letter is over 16 MiB"));
  }
  if (kind_of(message.lease.header()) == frame_kind::letter_part) [[unlikely]] {
    parts.insert(parts.end(), payload.begin(), payload.end());
    return;
  }
  auto next = std::make_unique<letter>();
  next->header = message.lease.header();
  if (!parts.empty()) [[unlikely]]
    next->append_bytes(std::exchange(parts, {}));
  next->append_bytes(payload);
  room_->sort_later(message.peer, std::move(next));
}

void courier::handle(peer_gone& message) {
  if (message.peer == room_->self)
    return;
  room_->office.later([peer = message.peer, why = std::move(message.why)](mail_room& room) {
    room.on_peer_gone(peer, why);
  });
}

void courier::handle(changed& message) {
  room_->office.later([change = message.change, serial = room_->listeners.count_change()](
                          mail_room& room) { room.on_change(change, serial); });
}

void courier::handle(start& message) {
  if (stopping_)
    message.op.fail(room_->node.why_stopped());
  else
    static_cast<courier_call&>(message.op).begin(*room_);
}

void courier::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  auto& op = static_cast<courier_call&>(*message.op);
  if (message.why == interruption::deadline && op.make_do(*room_))
    return;
  op.unlink();
  op.withdraw(*room_);
  op.fail(fault::of(message.why));
}

void courier::handle(stop&) {
  if (!std::exchange(stopping_, true))
    room_->close_soon();
}

void courier::report(state_report& out) const {
  out["sent"] = room_->outbox.sent();
  out["delivered"] = room_->inbox.delivered();
  out["backlogged"] = room_->outbox.backlogged();
  out["backlog"] = room_->outbox.waiting();
  out["proxies"] = room_->imported.size();
  out["exported"] = room_->exported.kept();
  out["open_requests"] = room_->requests.size();
  out["dead_letters"] = room_->reports.lost();
  out["stalls"] = room_->stalls;
}

} // namespace tutti::detail
