#pragma once

#include "transports/interface/channel.hpp"

#include <array>
#include <deque>
#include <memory>
#include <new>

namespace tutti::detail {

/// A queue of small messages of any type for which `Actor` has a `handle`. They are built and
/// handled in place. It has room for all that one poll brings, and only goes to the heap when an
/// actor floods another, as when a thousand receives are cancelled at once.
template <class Actor>
class typed_mailbox {
public:
  ~typed_mailbox() { drain(nullptr); }

  template <class Message, class... Args>
  void push(Args&&... args) {
    if (end_ < &cells_.back()) [[likely]]
      build<Message>(*end_++, std::forward<Args>(args)...);
    else
      spill<Message>(Message{std::forward<Args>(args)...});
  }

  std::size_t size() const { return end_ - cells_.data() + (spilled_ ? spilled_->size() - 1 : 0); }
  std::uint64_t handled() const { return handled_; }

  /// Handles every message in order, also those that come meanwhile. `Frequent` ones are called
  /// directly, for the reason that `poller::run_if_next` gives.
  template <class... Frequent>
  void drain(Actor* to) {
    drain_from<Frequent...>(cells_.data(), to);
  }

  /// `push` and `drain` for an empty mailbox. The message's place and type are then known at
  /// compile time, so its handler need not load them.
  template <class Message, class... Args>
  void push_and_drain(Actor* to, Args&&... args) {
    end_ = &cells_[1];
    build<Message>(cells_[0], std::forward<Args>(args)...);
    deliver<Message>(to, cells_[0].storage.data());
    ++handled_;
    if (end_ != &cells_[1]) [[unlikely]]
      drain_rest(to);
    end_ = cells_.data();
  }

private:
  struct cell {
    void (*deliver)(Actor*, void*);
    std::array<std::byte, 56> storage;
  };

  template <class... Frequent>
  void drain_from(cell* next, Actor* to) {
    for (; next != end_; ++next, ++handled_) {
      void* storage = next->storage.data();
      if (!((next->deliver == deliver<Frequent> && (deliver<Frequent>(to, storage), true)) || ...))
        next->deliver(to, storage);
    }
    end_ = cells_.data();
  }

  [[gnu::noinline]] void drain_rest(Actor* to) { drain_from(&cells_[1], to); }

  template <class Message, class... Args>
  static void build(cell& free, Args&&... args) {
    static_assert(sizeof(Message) <= sizeof(cell::storage) && alignof(Message) <= alignof(cell));
    ::new (free.storage.data()) Message{std::forward<Args>(args)...};
    free.deliver = deliver<Message>;
  }

  template <class Message>
  static void deliver(Actor* to, void* storage) {
    auto* message = std::launder(static_cast<Message*>(storage));
    if (to != nullptr) {
      // A message that all actors understand brings its own handler.
      if constexpr (requires { message->visit(*to); })
        message->visit(*to);
      else
        to->handle(*message);
    }
    std::destroy_at(message);
  }

  // The last cell stands for all that has spilled, so `drain` need not know of it.
  template <class Message>
  [[gnu::noinline, gnu::cold]] void spill(Message message) {
    if (!spilled_) {
      spilled_ = std::make_unique<std::deque<cell>>();
      ::new (end_->storage.data()) typed_mailbox* {this};
      (end_++)->deliver = [](Actor* to, void* storage) {
        (*std::launder(static_cast<typed_mailbox**>(storage)))->drain_spilled(to);
      };
    }
    build<Message>(spilled_->emplace_back(), std::move(message));
  }

  void drain_spilled(Actor* to) {
    for (; !spilled_->empty(); spilled_->pop_front(), ++handled_)
      spilled_->front().deliver(to, spilled_->front().storage.data());
    --handled_;
    spilled_.reset();
  }

  // The size is no multiple of 4 KiB. If it were, the members below would alias the first cells (4K
  // aliasing), and loads would stall behind unrelated stores.
  std::array<cell, 3 * frames_per_poll> cells_;
  cell* end_ = cells_.data();
  std::uint64_t handled_ = 0;
  std::unique_ptr<std::deque<cell>> spilled_;
};

} // namespace tutti::detail
