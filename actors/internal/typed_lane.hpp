#pragma once

#include "channel.hpp"

#include <array>
#include <deque>
#include <memory>
#include <new>

namespace tutti::detail {

/// A queue of small messages of any type for which `Actor` has a `handle`. They are built and
/// handled in place. It has room for all that one poll brings, and only goes to the heap when an
/// actor floods another, as when a thousand receives are cancelled at once.
template <class Actor>
class typed_lane {
public:
  typed_lane() = default;
  typed_lane(const typed_lane&) = delete;
  typed_lane& operator=(const typed_lane&) = delete;
  ~typed_lane() { drain(nullptr); }

  template <class Message, class... Args>
  void push(Args&&... args) {
    static_assert(sizeof(Message) <= sizeof(cell::storage) && alignof(Message) <= alignof(cell));
    cell& free = used_ < cells_.size() ? cells_[used_] : spill();
    ++used_;
    ::new (free.storage.data()) Message{std::forward<Args>(args)...};
    free.deliver = [](Actor* to, void* storage) {
      auto* message = std::launder(static_cast<Message*>(storage));
      if (to != nullptr)
        to->handle(*message);
      std::destroy_at(message);
    };
  }

  std::size_t size() const { return used_; }

  /// Handles every message in order, also those that come meanwhile, and returns their number.
  std::size_t drain(Actor* to) {
    for (std::size_t i = 0; i < used_; ++i) {
      cell& next = i < cells_.size() ? cells_[i] : (*spilled_)[i - cells_.size()];
      next.deliver(to, next.storage.data());
    }
    if (spilled_)
      spilled_.reset();
    return std::exchange(used_, 0);
  }

private:
  struct cell {
    void (*deliver)(Actor*, void*);
    std::array<std::byte, 56> storage;
  };

  [[gnu::noinline]] cell& spill() {
    if (!spilled_)
      spilled_ = std::make_unique<std::deque<cell>>();
    return spilled_->emplace_back();
  }

  std::size_t used_ = 0;
  std::unique_ptr<std::deque<cell>> spilled_;
  std::array<cell, 4 * frames_per_poll> cells_;
};

} // namespace tutti::detail
