#pragma once

#include "actors/buffers/buffer_segment.hpp"
#include "actors/buffers/free_extents.hpp"
#include "runtime/base/function_ref.hpp"

namespace tutti::detail {

/// The owner's side of a `buffer_segment`: it allocates the blocks, and takes them back. Nobody
/// tells it when another process drops one, so it looks. Any thread may use it.
class buffer_arena final : public buffer_segment {
public:
  static result<std::shared_ptr<buffer_arena>> make(std::size_t budget);

  /// How much of the budget a buffer takes.
  static std::size_t cost_of(std::size_t size);

  /// Nothing if there is no room now.
  std::optional<buffer> allocate(std::size_t size);

  /// Takes back the blocks that nobody holds, and returns how much of the budget is still in use.
  std::size_t reclaim();

  enum class backlog : std::uint8_t { none, later, now };

  /// Frees some of the pages that no block has used since the last call, and says when to go on.
  /// `on_freed` hears of each stretch of them.
  backlog trim(function_ref<void(std::span<const std::byte>)> on_freed);

private:
  explicit buffer_arena(std::size_t budget);

  void on_dropped(std::uint32_t index) override;

  // These need `allocating_`.
  std::optional<std::size_t> find_room(std::size_t cost);
  void reclaim_some(std::size_t count);
  void reclaim_all();
  void take_back(std::uint32_t index);

  const std::size_t budget_;

  std::mutex allocating_;
  free_extents free_;
  std::size_t used_ = 0;
  /// By index, in whole pages.
  std::vector<extent> blocks_;
  std::vector<std::uint32_t> free_indices_;
  /// The blocks that only other processes held when last seen, and the next one to look at.
  std::set<std::uint32_t> lent_;
  std::uint32_t next_lent_ = 0;
  /// No free page beyond the first takes memory, and no block since `trim` has reached the second.
  std::size_t resident_end_ = 0;
  std::size_t recent_end_ = 0;
};

} // namespace tutti::detail
