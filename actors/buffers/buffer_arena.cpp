#include "actors/buffers/buffer_arena.hpp"

namespace tutti::detail {

namespace {

// The file is sparse, so spare addresses cost nothing, and keep holes from using up the budget.
constexpr std::size_t addresses_per_byte = 2;

constexpr std::size_t lent_checked_per_allocation = 4;

// Freeing this much takes a few milliseconds.
constexpr std::size_t most_trimmed_at_once = 32 << 20;

} // namespace

result<std::shared_ptr<buffer_arena>> buffer_arena::make(std::size_t budget) {
  std::shared_ptr<buffer_arena> made{new buffer_arena{cost_of(budget)}};
  return made->create(addresses_per_byte * made->budget_, made->budget_ / page_size()).map([&] {
    return std::move(made);
  });
}

buffer_arena::buffer_arena(std::size_t budget)
    : budget_(budget), free_(addresses_per_byte * budget) {}

std::size_t buffer_arena::cost_of(std::size_t size) {
  return (size + page_size() - 1) / page_size() * page_size();
}

std::optional<buffer> buffer_arena::allocate(std::size_t size) {
  const std::size_t cost = cost_of(size);
  std::unique_lock lock{allocating_};
  reclaim_some(lent_checked_per_allocation);
  auto offset = find_room(cost);
  if (!offset) {
    reclaim_all();
    if (offset = find_room(cost); !offset)
      return std::nullopt;
  }
  if (free_indices_.empty()) {
    free_indices_.push_back(static_cast<std::uint32_t>(blocks_.size()));
    blocks_.emplace_back();
  }
  const std::uint32_t index = free_indices_.back();
  free_indices_.pop_back();
  blocks_[index] = {*offset, cost};
  used_ += cost;
  recent_end_ = std::max(recent_end_, *offset + cost);
  lock.unlock();
  return open_block(index, {*offset, size});
}

std::optional<std::size_t> buffer_arena::find_room(std::size_t cost) {
  return cost <= budget_ - used_ ? free_.take(cost) : std::nullopt;
}

// Another thread may have taken the block back and opened it anew. It is then held, or lent again.
void buffer_arena::on_dropped(std::uint32_t index) {
  const std::lock_guard lock{allocating_};
  if (try_free(index))
    take_back(index);
  else if (blocks_[index].size != 0)
    lent_.insert(index);
}

void buffer_arena::take_back(std::uint32_t index) {
  const auto [offset, cost] = std::exchange(blocks_[index], {});
  lent_.erase(index);
  free_indices_.push_back(index);
  free_.give_back(offset, cost);
  used_ -= cost;
  resident_end_ = std::max(resident_end_, offset + cost);
}

void buffer_arena::reclaim_some(std::size_t count) {
  for (count = std::min(count, lent_.size()); count > 0; --count) {
    const auto next = lent_.lower_bound(next_lent_);
    const std::uint32_t index = next != lent_.end() ? *next : *lent_.begin();
    next_lent_ = index + 1;
    if (try_free(index))
      take_back(index);
  }
}

void buffer_arena::reclaim_all() {
  forget_dead_holders({lent_.begin(), lent_.end()});
  reclaim_some(lent_.size());
}

std::size_t buffer_arena::reclaim() {
  const std::lock_guard lock{allocating_};
  reclaim_all();
  return used_;
}

buffer_arena::backlog buffer_arena::trim(function_ref<void(std::span<const std::byte>)> on_freed) {
  const std::lock_guard lock{allocating_};
  const std::size_t end = resident_end_;
  const std::size_t start = std::max(recent_end_, end - std::min(end, most_trimmed_at_once));
  if (start < end) {
    auto part = free_.all().upper_bound(start);
    if (part != free_.all().begin())
      --part;
    for (; part != free_.all().end() && part->first < end; ++part) {
      const std::size_t from = std::max(part->first, start);
      if (const std::size_t to = std::min(part->first + part->second, end); from < to) {
        on_freed(memory().subspan(from, to - from));
        free_pages({from, to - from});
      }
    }
    resident_end_ = start;
  }
  if (resident_end_ > recent_end_)
    return backlog::now;
  recent_end_ = 0;
  return used_ != 0 || resident_end_ != 0 ? backlog::later : backlog::none;
}

} // namespace tutti::detail
