#pragma once

#include <tutti/communicator.hpp>
#include <tutti/window.hpp>

#include <optional>
#include <stdexcept>
#include <vector>

namespace dht {

inline void await(tutti::request<void> pending) {
  if (const auto ended = pending.wait(); !ended)
    throw std::runtime_error{ended.error().message()};
}

/// A hash table from numbers to numbers, whose slots are spread over the ranks. No rank serves
/// another: each claims slots by compare-and-swap and reads them by get. Failures are thrown.
class table {
public:
  /// All ranks construct it together, with the same number of slots.
  table(const tutti::node& node, std::size_t slots_per_rank)
      : world_(tutti::communicator::world(node)), slots_per_rank_(slots_per_rank),
        ours_(tutti::window::allocate(node, tutti::byte_count{slots_per_rank * sizeof(slot)})
                  .value()) {
    std::vector<tutti::window_key> keys(world_.size());
    await(world_.allgather(std::vector{ours_.key()}, keys));
    for (const auto& key : keys)
      parts_.emplace_back(node, key);
  }

  /// Returns false if the key, which must not be 0, is there already. Any number of ranks may try
  /// the same key at once.
  bool insert(std::uint64_t key, std::uint64_t value) {
    for (std::size_t tries = 0; tries < capacity(); ++tries) {
      const auto [part, offset] = slot_of(key, tries);
      const auto found = part.compare_and_swap(offset, vacant, key).wait().value();
      if (found == vacant)
        await(part.put(offset + offsetof(slot, value), std::span{&value, 1}));
      if (found == vacant || found == key)
        return found == vacant;
    }
    throw std::length_error{"the table is full"};
  }

  /// Every rank calls it between inserting and finding, and before it drops the table.
  void synchronise() {
    for (const auto& part : parts_)
      await(part.flush());
    await(world_.barrier());
  }

  std::optional<std::uint64_t> find(std::uint64_t key) const {
    for (std::size_t tries = 0; tries < capacity(); ++tries) {
      const auto [part, offset] = slot_of(key, tries);
      slot found{};
      await(part.get(offset, std::span{&found, 1}));
      if (found.key == vacant)
        break;
      if (found.key == key)
        return found.value;
    }
    return std::nullopt;
  }

private:
  static constexpr std::uint64_t vacant = 0;

  struct slot {
    std::uint64_t key;
    std::uint64_t value;
  };

  std::size_t capacity() const { return slots_per_rank_ * parts_.size(); }

  /// The window and offset of a key's slot, after `tries` collisions. Probing is linear, and goes
  /// on from one rank's slots to the next rank's.
  std::pair<const tutti::remote_window&, std::uint64_t> slot_of(std::uint64_t key,
                                                                std::size_t tries) const {
    const std::uint64_t mixed = (key ^ key >> 29) * 0xbf58476d1ce4e5b9;
    const std::size_t index = ((mixed ^ mixed >> 32) % capacity() + tries) % capacity();
    return {parts_[index / slots_per_rank_], index % slots_per_rank_ * sizeof(slot)};
  }

  tutti::communicator world_;
  std::size_t slots_per_rank_;
  tutti::window ours_;
  std::vector<tutti::remote_window> parts_;
};

} // namespace dht
