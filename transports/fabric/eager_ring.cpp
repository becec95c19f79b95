#include "transports/fabric/eager_ring.hpp"

#include "runtime/base/byte_io.hpp"
#include "runtime/base/os.hpp"

namespace tutti::detail::fabric {

std::shared_ptr<eager_ring> eager_ring::make(port& adapter, peer& other) {
  auto memory = adapter.allocate(sizeof(layout));
  return memory ? std::make_shared<eager_ring>(std::move(*memory), other) : nullptr;
}

eager_ring::eager_ring(std::unique_ptr<allocation> memory, peer& other)
    : own_(*::new(memory->memory().data()) layout{}), other_(other), memory_(std::move(memory)),
      id_(random_number()) {}

bool eager_ring::meet(std::uint64_t their_id, byte_view their_descriptor) {
  if (!theirs_) {
    theirs_ = other_.import(their_descriptor).value_or(nullptr);
    their_id_ = their_id;
  }
  return theirs_ && their_id == their_id_;
}

void eager_ring::free_slots() {
  for (; freed_ != taken_; ++freed_) {
    slot& used = own_.slots[freed_ % slot_count];
    std::memset(&used, 0, bytes_for(std::min<std::size_t>(used.head & 0xff, longest_message)));
  }
  if (is_open_)
    open();
}

void eager_ring::open() {
  // The zeros must be in place before the peer may write over them.
  std::atomic_thread_fence(std::memory_order_release);
  is_open_ |= send_grant(grant_of(freed_ + slot_count));
}

void eager_ring::close() {
  is_open_ = !send_grant(0);
}

bool eager_ring::send_grant(std::uint64_t word) {
  return other_.write_now(*theirs_, offsetof(layout, grant), bytes_of(word));
}

} // namespace tutti::detail::fabric
