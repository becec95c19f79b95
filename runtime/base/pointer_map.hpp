#pragma once

#include <cstdint>
#include <vector>

#include <tsl/robin_map.h>

namespace tutti::detail {

constexpr std::uint64_t hash_bits(std::uint64_t key) {
  return key;
}

/// Maps keys to pointers that are not null. Unlike `std::unordered_map`, it allocates only to grow.
/// A key type needs `==`, and a `hash_bits` that packs the key into 64 bits without mixing them.
template <class Key, class Value>
class pointer_map {
public:
  bool empty() const { return map_.empty(); }
  std::size_t size() const { return map_.size(); }

  Value* find(const Key& key) const {
    const auto found = map_.find(key);
    return found != map_.end() ? found->second : nullptr;
  }

  /// Adds `value` and returns null. If the key is there already, returns its value instead.
  Value* try_insert(const Key& key, Value* value) {
    if (map_.bucket_count() == 0) [[unlikely]]
      map_.reserve(first_capacity);
    const auto [entry, added] = map_.insert({key, value});
    return added ? nullptr : entry->second;
  }

  /// The key must be there.
  void replace(const Key& key, Value* value) { map_.find(key).value() = value; }

  /// Removes the key, and returns its value or null.
  Value* take(const Key& key) {
    Value* const taken = find(key);
    // Erasing by iterator would scan a sparse table for the next entry.
    if (taken != nullptr)
      map_.erase(key);
    return taken;
  }

  /// A copy, so that the caller may change the map. The order depends only on the calls so far,
  /// which lets a seed replay a simulation.
  std::vector<Value*> values() const {
    std::vector<Value*> all;
    all.reserve(size());
    for (const auto& entry : map_)
      all.push_back(entry.second);
    return all;
  }

private:
  static constexpr std::size_t first_capacity = 8;

  /// The table uses only the hash's low bits, so each bit of the key has to reach them. But keys
  /// are often consecutive. So the runs of one range are spread without colliding, and the keys of
  /// a run stay together and share their cache misses.
  struct mixing_hash {
    std::size_t operator()(const Key& key) const {
      __extension__ using wide = unsigned __int128;
      constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
      constexpr std::uint64_t run = 4;
      constexpr std::uint64_t range = 4096;
      const std::uint64_t bits = hash_bits(key);
      const wide mixed = wide{bits / range} * golden;
      return static_cast<std::size_t>(mixed ^ (mixed >> 64)) + bits / run * golden * run +
             bits % run;
    }
  };

  tsl::robin_map<Key, Value*, mixing_hash> map_;
};

} // namespace tutti::detail
