#include "actors/core/match_index.hpp"

namespace tutti::detail {

void posted_index::hash(posted_entry& receive) {
  ++counts_[receive.address.wildcards()];
  queues_.append(receive.address, receive, 0);
}

void posted_index::unhash(posted_entry& receive) {
  --counts_[receive.address.wildcards()];
  queues_.remove(receive.address, receive, 0);
  hashed_ = !empty();
}

posted_entry* posted_index::search(envelope message) {
  if (!std::exchange(hashed_, true))
    for (posted_entry& each : receives_)
      hash(each);
  posted_entry* oldest = nullptr;
  for (envelope::pattern wild = 0; wild < envelope::patterns; ++wild) {
    posted_entry* other = counts_[wild] != 0 ? queues_.first(message.widened(wild)) : nullptr;
    if (other != nullptr && (oldest == nullptr || other->id < oldest->id))
      oldest = other;
  }
  return oldest;
}

void waiting_index::hash(waiting_entry& message) {
  for (envelope::pattern wild = 0; wild < envelope::patterns; ++wild)
    if (is_hashed(wild))
      queues_.append(message.address.widened(wild), message, wild);
}

void waiting_index::unhash(waiting_entry& message) {
  for (envelope::pattern wild = 0; wild < envelope::patterns; ++wild)
    if (is_hashed(wild))
      queues_.remove(message.address.widened(wild), message, wild);
  if (empty())
    hashed_patterns_ = 0;
}

waiting_entry* waiting_index::search(const envelope& receive) {
  if (const auto wild = receive.wildcards(); !is_hashed(wild)) {
    hashed_patterns_ |= 1U << wild;
    for (waiting_entry& each : messages_)
      queues_.append(each.address.widened(wild), each, wild);
  }
  return queues_.first(receive);
}

waiting_entry* waiting_index::find_if(const envelope& exact,
                                      function_ref<bool(const waiting_entry&)> wanted) {
  waiting_entry* const first = empty() ? nullptr : search(exact);
  for (waiting_entry* each = first; each != nullptr;) {
    if (wanted(*each))
      return each;
    each = each->links[0].next == first ? nullptr : each->links[0].next;
  }
  return nullptr;
}

} // namespace tutti::detail
