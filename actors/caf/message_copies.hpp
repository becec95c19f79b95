#pragma once

#include "actors/caf/compat.hpp"

namespace tutti::detail {

/// Makes the mailbox elements that bring one message to many actors. On CAF 0.17 some dozens share
/// one allocation, which is most of their cost.
class message_copies {
public:
  /// `contents` must not be empty. `expected` is about how often `next` will be called.
  message_copies(const caf::message& contents, std::size_t expected)
      : contents_(contents), expected_(expected) {}
  message_copies(const message_copies&) = delete;
  ~message_copies();

  caf::mailbox_element_ptr next(actor_ptr sender);

private:
  struct block;

  const caf::message& contents_;
  [[maybe_unused]] std::size_t expected_;
  [[maybe_unused]] block* open_ = nullptr;
};

} // namespace tutti::detail
