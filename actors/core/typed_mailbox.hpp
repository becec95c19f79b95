#pragma once

#include "actors/core/block_cache.hpp"

#include <array>
#include <cstdint>
#include <memory>
#include <new>
#include <span>

namespace tutti::detail {

/// A queue of small messages of any type for which `Actor` has a `handle`. They are built and
/// handled in place. It holds only a few itself, so that an actor is small and its state lies close
/// together. A burst goes on in blocks that all mailboxes of a thread share.
template <class Actor>
class typed_mailbox {
public:
  ~typed_mailbox() { drain(nullptr); }

  template <class Message, class... Args>
  void push(Args&&... args) {
    if (end_ == link_) [[unlikely]]
      add_block();
    build<Message>(*end_++, std::forward<Args>(args)...);
  }

  std::size_t size() const { return own_cells - 1 + blocks_ * (block_cells - 1) - (link_ - end_); }
  std::uint64_t handled() const { return handled_; }

  /// The cells that a single message does not touch.
  std::span<const std::byte> later_cells() const {
    return std::as_bytes(std::span{cells_}.subspan(1));
  }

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
    /// Null in a link, whose storage has the address of the next block.
    void (*deliver)(Actor*, void*);
    std::array<std::byte, 56> storage;
  };

  // In both, the last cell is kept for a link.
  static constexpr std::size_t own_cells = 4;
  static constexpr std::size_t block_cells = 8;

  struct block : block_cache::client {
    std::array<cell, block_cells> cells;
  };

  template <class... Frequent>
  void drain_from(cell* next, Actor* to) {
    for (; next != end_; ++next, ++handled_) {
      if (next->deliver == nullptr) [[unlikely]]
        next = follow(*next);
      void* storage = next->storage.data();
      if (!((next->deliver == deliver<Frequent> && (deliver<Frequent>(to, storage), true)) || ...))
        next->deliver(to, storage);
    }
    end_ = cells_.data();
    if (blocks_ != 0) [[unlikely]]
      drop_last_block();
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

  [[gnu::noinline]] void add_block() {
    auto* const fresh = new block;
    link_->deliver = nullptr;
    ::new (link_->storage.data()) block* {fresh};
    end_ = fresh->cells.data();
    link_ = &fresh->cells.back();
    ++blocks_;
  }

  [[gnu::noinline]] cell* follow(cell& link) {
    being_read_.reset(*std::launder(reinterpret_cast<block**>(link.storage.data())));
    return being_read_->cells.data();
  }

  [[gnu::noinline]] void drop_last_block() {
    being_read_.reset();
    link_ = &cells_.back();
    blocks_ = 0;
  }

  std::array<cell, own_cells> cells_;
  cell* end_ = cells_.data();
  /// The last cell of the block that is being filled.
  cell* link_ = &cells_.back();
  std::uint64_t handled_ = 0;
  /// How many have been added since the mailbox was last empty.
  std::size_t blocks_ = 0;
  std::unique_ptr<block> being_read_;
};

} // namespace tutti::detail
