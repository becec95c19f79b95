#include "apps/mpi/windows/target.hpp"

namespace tutti::detail::mpi {

namespace {

// These limits bound the memory that an epoch of any length takes.
constexpr std::size_t most_pending = 1024;
constexpr std::size_t most_unflushed = 16;

} // namespace

// If the target has gone, the mapping fails silently, and the access that follows reports it.
const remote_window& target::data() {
  if (const remote_window* const known = mapped())
    return *known;
  std::call_once(has_data_, [this]() noexcept {
    const remote_window& view = data_.emplace(running_node(), info_.data);
    if (!allocated_ && info_.data.home() != running_node().rank())
      return;
    if (const auto all = view.map().wait()) {
      mapping_ = all->data();
      mapped_.store(&view, std::memory_order_release);
    }
  });
  return *data_;
}

const remote_window& target::open_control() {
  const std::scoped_lock lock{opening_};
  if (!control_)
    control_.emplace(running_node(), info_.control);
  has_control_.store(true, std::memory_order_release);
  return *control_;
}

std::optional<byte_span> target::memory() {
  data();
  if (mapped() == nullptr)
    return {};
  return byte_span{displaced(mapping_, info_.offset), static_cast<std::size_t>(info_.size)};
}

void target::remember(request<void>&& access, const remote_window* view) {
  const std::scoped_lock lock{mutex_};
  busy_.store(true, std::memory_order_release);
  pending_.push_back(std::move(access));
  if (view != nullptr)
    note_unflushed(*view);
  if (pending_.size() >= most_pending)
    await_pending();
}

void target::note_untracked(const remote_window& view) {
  const std::scoped_lock lock{mutex_};
  busy_.store(true, std::memory_order_release);
  note_unflushed(view);
  has_untracked_ = true;
}

void target::note_unflushed(const remote_window& view) {
  if (std::ranges::count(unflushed_, view.key(), &remote_window::key) != 0)
    return;
  if (unflushed_.size() == most_unflushed)
    post_flushes();
  unflushed_.push_back(view);
}

void target::post_flushes() {
  for (const remote_window& view : unflushed_)
    pending_.push_back(view.flush());
  unflushed_.clear();
  has_untracked_ = false;
}

void target::begin_flush() {
  const std::scoped_lock lock{mutex_};
  post_flushes();
}

// Only a flush tells when the untracked accesses have ended.
void target::complete_locally() {
  const std::scoped_lock lock{mutex_};
  if (has_untracked_)
    post_flushes();
  await_pending();
}

void target::await_pending() {
  auto outcome = wait_all(pending_);
  pending_.clear();
  busy_.store(!unflushed_.empty(), std::memory_order_release);
  must(std::move(outcome));
}

} // namespace tutti::detail::mpi
