#include "actors/remote/buffer_service.hpp"

#include "actors/core/node_context.hpp"
#include "actors/core/pending_list.hpp"
#include "runtime/base/failure.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

constexpr duration first_retry = 50us;
constexpr duration longest_retry = 10ms;
constexpr duration sweep_interval = 250ms;
constexpr duration pause_between_trims = 5ms;

std::string allocating(byte_count size) {
  return fmt::format("allocate a shared buffer of {} bytes", size.value());
}

} // namespace

buffer_service::allocation::allocation(node_context& node, buffer_service& service,
                                       byte_count wanted)
    : courier_call(node, envelope::any_peer, allocating(wanted)), buffers(service), size(wanted) {}

result<std::optional<buffer>> buffer_service::attempt(byte_count size) {
  if (size > budget_)
    return failure(errc::invalid_argument, allocating(size),
                   fmt::format("that is more than buffer_budget ({} bytes)", budget_.value()));
  std::unique_lock lock{arena_mutex_};
  if (context_.closed() || context_.threads().is_inherited())
    return failure(errc::stopped, allocating(size), "the node has stopped");
  if (size.value() == 0)
    return buffer{};
  if (!arena_) {
    auto made = buffer_arena::make(budget_.value());
    if (!made)
      return failure(made.error().code(), allocating(size), made.error().message());
    arena_ = std::move(*made);
  }
  const auto kept = arena_;
  lock.unlock();
  auto made = kept->allocate(size.value());
  if (!sweeping_.exchange(true))
    context_.later([this] { begin_sweeps(); });
  return made;
}

result<buffer> buffer_service::try_allocate(byte_count size) {
  return attempt(size).and_then([&](std::optional<buffer> made) -> result<buffer> {
    if (made)
      return std::move(*made);
    return failure(errc::out_of_resources, allocating(size),
                   fmt::format("buffer_budget ({} bytes) has no room for it: {} bytes are held",
                               budget_.value(), in_use()));
  });
}

std::shared_ptr<buffer_arena> buffer_service::arena() const {
  const std::lock_guard lock{arena_mutex_};
  return arena_;
}

std::uint64_t buffer_service::in_use() const {
  const auto known = arena();
  return known ? known->reclaim() : 0;
}

void buffer_service::enter(allocation& op) {
  const bool first = waiters_.empty();
  waiters_.push_back(op);
  if (first) {
    retry_pause_ = first_retry;
    serve_waiters();
  }
}

void buffer_service::serve_waiters() {
  while (!waiters_.empty()) {
    auto made = attempt(static_cast<allocation&>(waiters_.front()).size);
    if (made && !*made) {
      context_.loop().start(retry_, retry_pause_);
      retry_pause_ = std::min(2 * retry_pause_, longest_retry);
      return;
    }
    operation& op = take_front(waiters_);
    retry_pause_ = first_retry;
    if (made) {
      op.owner = std::make_unique<holder_of<buffer>>(std::move(**made));
      op.succeed();
    } else {
      op.fail(made.error());
    }
  }
}

void buffer_service::begin_sweeps() {
  const auto known = arena();
  if (!known)
    return;
  if (!listed_)
    listed_.emplace(context_.loop().lasting_ranges(), known->memory());
  context_.loop().start(next_sweep_, sweep_interval);
}

// The flag is cleared first, so that an allocation is either seen here or starts the timer itself.
void buffer_service::sweep() {
  const auto swept = arena();
  sweeping_ = false;
  swept->reclaim();
  const auto left =
      swept->trim([this](std::span<const std::byte> freed) { listed_->forget(freed); });
  if (left == buffer_arena::backlog::none)
    return;
  sweeping_ = true;
  context_.loop().start(next_sweep_,
                        left == buffer_arena::backlog::now ? pause_between_trims : sweep_interval);
}

void buffer_service::list_pending(pending_list& out) const {
  for (const operation& each : waiters_)
    out.add({.what = each.describe(),
             .action = "to drop a shared buffer",
             .needs = pending_list::need::any_program});
}

void buffer_service::close(const fault& why) {
  retry_.stop();
  next_sweep_.stop();
  listed_.reset();
  while (!waiters_.empty())
    take_front(waiters_).fail(why);
  const std::lock_guard lock{arena_mutex_};
  arena_.reset();
}

} // namespace tutti::detail
