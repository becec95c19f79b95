#include "actors/remote/courier.hpp"

#include "actors/remote/remote_state.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

courier::courier(node_context& node, endpoint_table& endpoints, message_router& messages)
    : pinned("tutti.courier", node.loop()), node_(node),
      state_(std::make_unique<remote_state>(node, endpoints, messages, *this)) {
  endpoints.handle_frames(frame_kind::letter, frame_kind::letter_part, *this);
  endpoints.add_observer(*this);
}

courier::~courier() = default;

void courier::warn(warning_kind kind, std::string text) const {
  state_->context().later([this, kind, text = std::move(text)] { state_->log().warn(text, kind); });
}

void courier::warn_of_slow_code() const {
  // The context owns the driver, so the driver must not own the context.
  node_.threads().on_slow_code(
      [this, weak = state_->context().weak_from_this(),
       limit = node_.values().stall_limit](const char* code, duration took) {
        const auto context = weak.lock();
        if (!context || took <= limit)
          return;
        context->later([this, code, limit] {
          state_->log().warn_of_stall(
              fmt::format("{} kept other callbacks waiting for more than stall_limit ({})", code,
                          std::chrono::duration_cast<std::chrono::milliseconds>(limit)));
        });
      });
}

bool courier::closed() const {
  return state_->context().closed();
}

bool courier::awaits_peers() const {
  return state_->awaits_peers();
}

void courier::pass_warnings_to(const courier& first, std::string prefix) {
  state_->log().pass_on = [&first, prefix = std::move(prefix)](const std::string& text,
                                                               warning_kind kind) {
    first.warn(kind, prefix + text);
  };
}

void courier::run() {
  drain<outbound, arrived>();
}

void courier::handle(outbound& message) {
  state_->sending().accept(std::move(message.next));
}

void courier::handle(unsendable& message) {
  state_->sending().discard(std::move(message.failed));
}

void courier::handle(arrived& message) {
  state_->on_frame(message.peer, message.received);
}

void courier::handle(peer_gone& message) {
  if (message.peer != node_.self())
    state_->context().later([this, peer = message.peer, why = std::move(message.why)] {
      state_->on_peer_gone(peer, why);
    });
}

void courier::handle(changed& message) {
  state_->context().later(
      [this, change = message.change, serial = state_->subscribers().count_change()] {
        state_->on_change(change, serial);
      });
}

void courier::handle(start& message) {
  if (stopping_)
    message.op.fail(node_.why_stopped());
  else
    static_cast<courier_call&>(message.op).begin();
}

void courier::handle(interrupted& message) {
  if (!is_ours(message))
    return;
  auto& op = static_cast<courier_call&>(*message.op);
  if (message.why == interruption::deadline && op.succeed_at_deadline())
    return;
  op.unlink();
  op.withdraw();
  op.fail(fault::of(message.why));
}

void courier::handle(stop&) {
  if (!std::exchange(stopping_, true))
    state_->close_soon();
}

void courier::report(state_report& out) const {
  state_->report(out);
}

void courier::count_parts(statistics_query& out) const {
  state_->count_parts(out);
}

void courier::list_pending(pending_list& out) {
  state_->list_pending(out);
}

} // namespace tutti::detail
