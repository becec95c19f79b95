#pragma once

#include "actors/core/envelope.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/intrusive.hpp"
#include "runtime/base/pointer_map.hpp"

#include <array>

// Two indexes that match messages and receives in constant time, wildcards included. Each finds the
// oldest entry that fits, so no message overtakes another. Neither owns its entries. Most traffic
// matches in order, so both try their oldest entry first, and put their entries into a hash table
// only once that has failed.

namespace tutti::detail {

template <class Entry>
struct neighbours {
  Entry* previous;
  Entry* next;
};

/// For each key a queue of entries, linked in a circle through `Entry::links[link]`.
template <class Entry>
class queues_by_key {
public:
  Entry* first(const envelope& key) const { return heads_.find(key); }

  void append(const envelope& key, Entry& entry, std::size_t link) {
    Entry* head = heads_.try_insert(key, &entry);
    if (head == nullptr) {
      entry.links[link] = {&entry, &entry};
    } else {
      entry.links[link] = {head->links[link].previous, head};
      entry.links[link].previous->links[link].next = &entry;
      head->links[link].previous = &entry;
    }
  }

  void remove(const envelope& key, Entry& entry, std::size_t link) {
    const auto [previous, next] = entry.links[link];
    if (next == &entry) {
      heads_.take(key);
      return;
    }
    previous->links[link].next = next;
    next->links[link].previous = previous;
    if (first(key) == &entry)
      heads_.replace(key, next);
  }

private:
  pointer_map<envelope, Entry> heads_;
};

/// A receive that waits for a message.
struct posted_entry : list_member {
  posted_entry() = default;
  explicit posted_entry(const envelope& filter) : address(filter) {}

  envelope address;
  /// Grows with the time of posting.
  std::uint64_t id = 0;
  std::array<neighbours<posted_entry>, 1> links;
};

/// The posted receives, which messages search.
class posted_index {
public:
  bool empty() const { return receives_.empty(); }

  /// Oldest first.
  linked_list<posted_entry>& all() { return receives_; }

  void add(posted_entry& receive) {
    receives_.push_back(receive);
    if (hashed_) [[unlikely]]
      hash(receive);
  }

  void remove(posted_entry& receive) {
    receive.unlink();
    if (hashed_) [[unlikely]]
      unhash(receive);
  }

  posted_entry* find(const envelope& message) {
    const auto oldest = receives_.begin();
    if (oldest == receives_.end())
      return nullptr;
    if (oldest->address.accepts(message)) [[likely]]
      return &*oldest;
    return search(message);
  }

private:
  void hash(posted_entry& receive);
  void unhash(posted_entry& receive);
  posted_entry* search(envelope message);

  linked_list<posted_entry> receives_;
  /// Whether the hash table is in use: from the first search until the index is empty.
  bool hashed_ = false;
  queues_by_key<posted_entry> queues_;
  std::array<std::size_t, envelope::patterns> counts_{};
};

/// A message that waits for a receive.
struct waiting_entry : list_member {
  envelope address;
  std::array<neighbours<waiting_entry>, envelope::patterns> links;
};

/// The unexpected messages, which receives search.
class waiting_index {
public:
  bool empty() const { return messages_.empty(); }
  linked_list<waiting_entry>& all() { return messages_; }
  waiting_entry& oldest() { return messages_.front(); }

  void add(waiting_entry& message) {
    messages_.push_back(message);
    if (hashed_patterns_ != 0)
      hash(message);
  }

  void remove(waiting_entry& message) {
    message.unlink();
    if (hashed_patterns_ != 0)
      unhash(message);
  }

  waiting_entry* find(const envelope& receive) {
    if (empty())
      return nullptr;
    return receive.accepts(oldest().address) ? &oldest() : search(receive);
  }

  /// The oldest message with exactly this envelope for which `wanted` holds.
  waiting_entry* find_if(const envelope& exact, function_ref<bool(const waiting_entry&)> wanted);

private:
  bool is_hashed(envelope::pattern wild) const { return (hashed_patterns_ >> wild & 1) != 0; }
  void hash(waiting_entry& message);
  void unhash(waiting_entry& message);
  waiting_entry* search(const envelope& receive);

  linked_list<waiting_entry> messages_;
  /// A bit for each pattern of receive that has been searched for since the index was last empty.
  unsigned hashed_patterns_ = 0;
  queues_by_key<waiting_entry> queues_;
};

} // namespace tutti::detail
