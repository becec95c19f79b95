#include "actors/caf/message_copies.hpp"

#include "actors/caf/forwarding_actor.hpp"

namespace tutti::detail {

#if TUTTI_CAF_1

message_copies::~message_copies() = default;

caf::mailbox_element_ptr message_copies::next(actor_ptr sender) {
  return make_element(std::move(sender), caf::make_message_id(), contents_);
}

#else

/// Its elements follow it in memory.
struct message_copies::block {
  /// One slow receiver keeps a whole block alive.
  static constexpr std::size_t most_elements = 32;

  struct element final : caf::mailbox_element {
    element(block& of, actor_ptr from)
        : mailbox_element(std::move(from), caf::make_message_id(), {}), home(of),
          values(of.values) {}

    caf::type_erased_tuple& content() override { return values; }
    const caf::type_erased_tuple& content() const override { return values; }
    caf::message move_content_to_message() override { return home.contents[0]; }
    caf::message copy_content_to_message() const override { return home.contents[0]; }

    void request_deletion(bool) const noexcept override {
      block& last = home;
      std::destroy_at(this);
      last.release(1);
    }

    block& home;
    /// A copy, since other threads keep writing to the block.
    caf::type_erased_tuple& values;
  };

  block(const caf::message& shared, std::size_t count)
      : contents{shared, shared}, values(const_cast<caf::detail::message_data&>(*shared.cvals())),
        size(count), holders(count + 1) {}

  static block* make(const caf::message& shared, std::size_t count) {
    return new (::operator new(sizeof(block) + count * sizeof(element))) block{shared, count};
  }

  element* add(actor_ptr sender) {
    return new (reinterpret_cast<element*>(this + 1) + used++) element{*this, std::move(sender)};
  }

  /// Gives up the places that were not used.
  void close() { release(size - used + 1); }

  void release(std::size_t count) {
    if (holders.fetch_sub(count, std::memory_order_acq_rel) != count)
      return;
    std::destroy_at(this);
    ::operator delete(this);
  }

  /// With two references, CAF copies the values for a handler that may change them.
  const std::array<caf::message, 2> contents;
  caf::type_erased_tuple& values;
  const std::size_t size;
  std::size_t used = 0;
  std::atomic<std::size_t> holders;
};

message_copies::~message_copies() {
  if (open_ != nullptr)
    open_->close();
}

caf::mailbox_element_ptr message_copies::next(actor_ptr sender) {
  if (open_ == nullptr || open_->used == open_->size) {
    const std::size_t count = std::clamp<std::size_t>(expected_, 1, block::most_elements);
    expected_ -= std::min(expected_, count);
    if (block* const full = std::exchange(open_, block::make(contents_, count)))
      full->close();
  }
  return caf::mailbox_element_ptr{open_->add(std::move(sender))};
}

#endif

} // namespace tutti::detail
