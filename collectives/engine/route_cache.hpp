#pragma once

#include "collectives/engine/fragment.hpp"
#include "runtime/base/pointer_map.hpp"

namespace tutti::detail {

/// Names a shape that lies elsewhere, so that a table of them stays small.
struct shape_key {
  friend bool operator==(shape_key a, shape_key b) { return *a.of == *b.of; }

  /// The signature lacks the size where parts vary.
  friend std::uint64_t hash_bits(shape_key key) {
    return key.of->agreed.word() * 0x9e3779b97f4a7c15 + key.of->task.size;
  }

  const call_shape* of;
};

/// The routes of a communicator's latest calls. Where sizes change from call to call, a new route
/// takes over the memory of the oldest.
class route_cache {
public:
  call_route* find(const call_shape& shape) {
    entry* const found = by_shape_.find({&shape});
    if (found != nullptr)
      entries_.splice(entries_.begin(), entries_, found->place);
    return found;
  }

  /// Keeps the route that `plan(call_route&)` fills in, unless that returns false.
  call_route* add(auto plan) {
    std::list<entry> made = take_spare();
    entry& route = made.front();
    if (!plan(route))
      return nullptr;
    by_shape_.try_insert({&route.shape}, &route);
    route.place = made.begin();
    entries_.splice(entries_.begin(), made);
    return &route;
  }

private:
  static constexpr std::size_t routes_kept = 64;

  struct entry : call_route {
    std::list<entry>::iterator place;
  };

  /// One entry that is not in the cache. The routes of pending calls stay there.
  std::list<entry> take_spare() {
    std::list<entry> spare;
    for (auto end = entries_.end(); entries_.size() >= routes_kept && end != entries_.begin();) {
      if (const auto oldest = std::prev(end); oldest->calls != 0) {
        end = oldest;
      } else {
        by_shape_.take({&oldest->shape});
        spare.splice(spare.end(), entries_, oldest);
      }
    }
    spare.resize(1);
    return spare;
  }

  /// The most recently used comes first.
  std::list<entry> entries_;
  pointer_map<shape_key, entry> by_shape_;
};

} // namespace tutti::detail
