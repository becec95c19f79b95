// Which peers get an `eager_ring`, and how a worker sleeps although those wake nobody.

#include "transports/fabric/connection.hpp"
#include "transports/fabric/worker.hpp"

namespace tutti::detail::fabric {

namespace {

// Each poll looks at all rings, so only the first peers that are busy get one.
constexpr std::size_t most_rings = 8;

// A write may cross the end of its grant. So a worker that sleeps looks again, ever more rarely.
constexpr duration first_ring_pause = std::chrono::microseconds{250};
constexpr duration longest_ring_pause = std::chrono::seconds{1};

} // namespace

eager_ring* worker::ring_for(peer_entry& entry) {
  if (entry.ring && std::ranges::count(rings_, entry.ring.get()) != 0)
    return entry.ring.get();
  if (rings_.size() == most_rings)
    return nullptr;
  if (!entry.ring)
    entry.ring = eager_ring::make(*first_, *entry.peers.front());
  if (entry.ring)
    rings_.push_back(entry.ring.get());
  return entry.ring.get();
}

// Frames may still lie in the ring, so it lasts until the next poll even if the entry goes.
void worker::stop_polling_ring(peer_entry& entry) {
  if (std::erase(rings_, entry.ring.get()) != 0) {
    retired_rings_.push_back(entry.ring);
    rings_need_upkeep_ = true;
  }
}

[[gnu::noinline]] void worker::tidy_rings() {
  rings_need_upkeep_ = false;
  retired_rings_.clear();
  for (eager_ring* each : rings_)
    if (each->has_slots_to_free())
      each->free_slots();
}

bool worker::close_rings() {
  ++sleeps;
  bool may_sleep = true;
  for (eager_ring* each : rings_) {
    const byte_view next = each->front();
    prefix head{};
    const connection* const chan = receiver_of(next, head);
    may_sleep &= next.empty() || (chan != nullptr && chan->awaits_earlier(head));
    if (!each->is_open())
      continue;
    each->close();
    // The caller may have read the timers already. So a new timer makes it step and arm again.
    may_sleep &= each->is_open() && ring_timer_.is_linked() && ring_pause_ == first_ring_pause;
    if (!may_sleep)
      owner().start(ring_timer_, ring_pause_ = first_ring_pause);
  }
  return may_sleep;
}

void worker::look_at_rings_later() {
  if (rings_.empty())
    return;
  ring_pause_ = std::min(4 * ring_pause_, longest_ring_pause);
  owner().start(ring_timer_, ring_pause_);
}

} // namespace tutti::detail::fabric
