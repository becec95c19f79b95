#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace tutti::detail {

constexpr std::uint64_t hash_bits(std::uint64_t key) {
  return key;
}

/// Maps keys to pointers that are not null. Unlike `std::unordered_map`, it allocates only to grow.
/// A key has `==` and `hash_bits`.
template <class Key, class Value>
class flat_map {
public:
  bool empty() const { return size_ == 0; }
  std::size_t size() const { return size_; }

  Value* find(const Key& key) const { return empty() ? nullptr : cells_[locate(key)].value; }

  /// Adds `value` and returns null, or else returns what the key already has.
  Value* try_insert(const Key& key, Value* value) {
    if (2 * size_ >= mask_)
      grow();
    cell& found = cells_[locate(key)];
    if (found.value != nullptr)
      return found.value;
    found = {key, value};
    ++size_;
    return nullptr;
  }

  /// The key must be there.
  void replace(const Key& key, Value* value) { cells_[locate(key)].value = value; }

  /// Removes the key, and returns what it had or null.
  Value* take(const Key& key) {
    if (empty())
      return nullptr;
    auto hole = locate(key);
    Value* taken = cells_[hole].value;
    if (taken == nullptr)
      return nullptr;
    // Later cells of the run move back, unless that would put them before their home.
    for (auto i = (hole + 1) & mask_; cells_[i].value != nullptr; i = (i + 1) & mask_)
      if (((i - home(cells_[i].key)) & mask_) >= ((i - hole) & mask_))
        cells_[std::exchange(hole, i)] = cells_[i];
    cells_[hole].value = nullptr;
    --size_;
    return taken;
  }

  /// A copy, in no order, so that the caller may change the map.
  std::vector<Value*> values() const {
    std::vector<Value*> all;
    for (const cell& each : cells_)
      if (each.value != nullptr)
        all.push_back(each.value);
    return all;
  }

private:
  struct cell {
    Key key{};
    Value* value = nullptr;
  };

  std::size_t home(const Key& key) const { return hash_bits(key) * 0x9e3779b97f4a7c15 >> shift_; }

  std::size_t locate(const Key& key) const {
    auto i = home(key);
    while (cells_[i].value != nullptr && !(cells_[i].key == key))
      i = (i + 1) & mask_;
    return i;
  }

  [[gnu::noinline]] void grow() {
    shift_ = cells_.empty() ? 60 : shift_ - 1;
    mask_ = ~std::uint64_t{0} >> shift_;
    for (const cell& each : std::exchange(cells_, std::vector<cell>(mask_ + 1)))
      if (each.value != nullptr)
        cells_[locate(each.key)] = each;
  }

  std::vector<cell> cells_;
  std::size_t size_ = 0;
  std::size_t mask_ = 0;
  int shift_ = 0;
};

} // namespace tutti::detail
