#pragma once

#include "envelope.hpp"
#include "flat_map.hpp"
#include "intrusive.hpp"

#include <array>

// Two indexes that match messages and receives in constant time, wildcards included. Each finds
// the oldest entry that fits, which is all that "no overtaking" takes. Neither owns its entries.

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
  flat_map<envelope, Entry> heads_;
};

/// A receive that waits for a message.
struct posted_entry {
  envelope address;
  /// Grows with the time of posting.
  std::uint64_t id = 0;
  std::array<neighbours<posted_entry>, 1> links;
};

class posted_index {
public:
  bool empty() const { return counts_ == decltype(counts_){}; }

  void add(posted_entry& receive) {
    ++counts_[receive.address.wildcards()];
    queues_.append(receive.address, receive, 0);
  }

  void remove(posted_entry& receive) {
    --counts_[receive.address.wildcards()];
    queues_.remove(receive.address, receive, 0);
  }

  posted_entry* find(const envelope& message) const {
    posted_entry* oldest = counts_[0] != 0 ? queues_.first(message) : nullptr;
    for (envelope::pattern wild = 1; wild < envelope::patterns; ++wild) {
      posted_entry* other = counts_[wild] != 0 ? queues_.first(message.widened(wild)) : nullptr;
      if (other != nullptr && (oldest == nullptr || other->id < oldest->id))
        oldest = other;
    }
    return oldest;
  }

private:
  queues_by_key<posted_entry> queues_;
  std::array<std::size_t, envelope::patterns> counts_{};
};

/// A message that waits for a receive.
struct waiting_entry : list_member {
  envelope address;
  std::array<neighbours<waiting_entry>, envelope::patterns> links;
};

/// Files each message once for every pattern of receive that has been seen, since most programs
/// use only one or two.
class waiting_index {
public:
  bool empty() const { return arrivals_.empty(); }
  waiting_entry& oldest() { return arrivals_.front(); }

  void add(waiting_entry& message) {
    arrivals_.push_back(message);
    for (envelope::pattern wild = 0; wild < envelope::patterns; ++wild)
      if (filed_[wild])
        queues_.append(message.address.widened(wild), message, wild);
  }

  void remove(waiting_entry& message) {
    message.unlink();
    for (envelope::pattern wild = 0; wild < envelope::patterns; ++wild)
      if (filed_[wild])
        queues_.remove(message.address.widened(wild), message, wild);
  }

  waiting_entry* find(const envelope& receive) {
    if (empty())
      return nullptr;
    if (const auto wild = receive.wildcards(); !std::exchange(filed_[wild], true))
      for (waiting_entry& each : arrivals_)
        queues_.append(each.address.widened(wild), each, wild);
    return queues_.first(receive);
  }

  /// The oldest message with exactly this envelope for which `wanted` holds.
  template <class Predicate>
  waiting_entry* find_if(const envelope& exact, Predicate wanted) {
    waiting_entry* const first = find(exact);
    for (waiting_entry* each = first; each != nullptr;) {
      if (wanted(*each))
        return each;
      each = each->links[0].next == first ? nullptr : each->links[0].next;
    }
    return nullptr;
  }

private:
  linked_list<waiting_entry> arrivals_;
  queues_by_key<waiting_entry> queues_;
  std::array<bool, envelope::patterns> filed_{};
};

} // namespace tutti::detail
