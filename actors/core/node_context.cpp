#include "actors/core/node_context.hpp"

#include "actors/core/tracer.hpp"

#include <fmt/core.h>

namespace tutti::detail {

node_context::node_context(config values, std::shared_ptr<caf::actor_system> system,
                           std::shared_ptr<progress_engine> progress, process_id self,
                           directory peers, node_context* first)
    : values_(std::move(values)), system_(std::move(system)), engine_(std::move(progress)),
      threads_(*engine_->threads), loop_(*engine_->loop), self_(self), peers_(std::move(peers)),
      first_(first != nullptr ? *first : *this),
      index_(first != nullptr ? first->pollers_.size() : 0),
      trace_(tracer::open(values_, loop_, peers_, self_, index_)) {
  first_.pollers_.push_back(this);
}

node_context::~node_context() = default;

std::optional<context_id> node_context::new_context() {
  const auto number = contexts_.fetch_add(1, std::memory_order_relaxed);
  // The last ID is reserved for the attachments of actors' messages.
  return number < UINT32_MAX ? std::optional{static_cast<context_id>(number)} : std::nullopt;
}

void node_context::run_locked(std::function<void()> work) {
  using call = std::pair<node_context*, std::function<void()>>;
  const auto arrive = [](void* subject) {
    const std::unique_ptr<call> due{static_cast<call*>(subject)};
    if (!due->first->stopped())
      due->second();
  };
  threads_.submit({arrive, new call{this, std::move(work)}});
}

request_base node_context::start(operation* op, deadline limit) {
  if (!limit.never())
    op->more().limit = limit;
  if (!op->ended())
    threads_.submit({deliver, op});
  return request_base{op};
}

[[gnu::noinline]] void node_context::deliver(void* subject) {
  auto& op = *static_cast<operation*>(subject);
  if (!op.node->admit(op))
    return;
  if (op.owning_actor != nullptr)
    op.owning_actor->accept(op);
  else
    op.node->route(op);
}

bool node_context::admit(operation& op) {
  if (stopping()) {
    op.fail(why_stopped());
    return false;
  }
  if (op.rare && !op.rare->limit.never())
    loop_.start(op.rare->alarm, op.rare->limit.limit());
  return true;
}

request_base node_context::refuse_rank(const char* verb, rank peer, std::size_t ranks,
                                       untyped_buffer&& data) {
  auto* op = new operation{*this, operation_kind::send, traffic::user, {}};
  op->owner = std::move(data.owner);
  op->fail(error{errc::invalid_argument, fmt::format("{} rank {}", verb, peer.value()),
                 fmt::format("the ranks are 0 to {}", ranks - 1), peer});
  return request_base{op};
}

result<void> node_context::stop() {
  begin_stop();
  result<void> outcome;
  for (node_context* each : pollers()) {
    each->threads().wait_until([each] { return each->stopped(); });
    std::call_once(each->retired_, [each] { each->threads().retire(); });
    if (outcome)
      outcome = each->stop_.outcome;
  }
  return outcome;
}

void node_context::release_system() {
  for (node_context* each : pollers())
    each->system_.reset();
}

} // namespace tutti::detail
