#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>

namespace tutti::detail {

/// The free parts of a range that starts at 0.
class free_extents {
public:
  explicit free_extents(std::size_t size) { insert(0, size); }

  /// Takes from the smallest part that is large enough, and returns the offset.
  std::optional<std::size_t> take(std::size_t size) {
    const auto best = by_size_.lower_bound({size, 0});
    if (best == by_size_.end())
      return std::nullopt;
    const auto [whole, offset] = *best;
    erase(by_offset_.find(offset));
    if (whole != size)
      insert(offset + size, whole - size);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t size) {
    if (const auto after = by_offset_.find(offset + size); after != by_offset_.end())
      size += erase(after);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) {
        offset = before->first;
        size += erase(before);
      }
    }
    insert(offset, size);
  }

  /// Their sizes, by their offsets.
  const std::map<std::size_t, std::size_t>& all() const { return by_offset_; }

private:
  void insert(std::size_t offset, std::size_t size) {
    by_offset_.emplace(offset, size);
    by_size_.emplace(size, offset);
  }

  std::size_t erase(std::map<std::size_t, std::size_t>::iterator part) {
    const std::size_t size = part->second;
    by_size_.erase({size, part->first});
    by_offset_.erase(part);
    return size;
  }

  std::map<std::size_t, std::size_t> by_offset_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
};

} // namespace tutti::detail
