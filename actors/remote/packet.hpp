#pragma once

#include "actors/remote/post_office.hpp"
#include "actors/remote/wire.hpp"

namespace tutti::detail {

/// A letter that holds a message, on its way out. Any thread may make one.
struct packet final : letter {
  /// What only a full one has.
  struct extras {
    std::vector<buffer> attachments;
    /// Where in the body the `named_actor`s lie, and how many there are.
    std::size_t actors_at = 0;
    std::size_t actor_count = 0;
    /// The courier finds them. Null if it cannot.
    std::vector<actor_ptr> actors;
    /// Keep them alive until then.
    caf::message contents;
    std::vector<actor_ptr> stages;
  };

  /// Encodes a message. On failure the packet is fit only to be handed to `outgoing::discard`.
  tl::expected<void, std::string> fill(post_office& office, letter_form form,
                                       const message_contents& contents,
                                       std::span<const actor_ptr> stages = {});

  letter_form form() const { return form_of(header); }
  caf::message_id id() const { return caf::message_id{header.word}; }
  bool is_request() const { return form().kind == letter_kind::message && id().is_request(); }
  bool names_actors() const { return more && more->actor_count > 1; }

  named_actor named(std::size_t index) const;
  void set_home(std::size_t index, process_id home);

  /// The receiver's proxy, if it is for an actor.
  actor_ptr to;
  actor_ptr sender;
  /// Against the window. 0 if it is not counted.
  std::uint64_t cost = 0;
  std::unique_ptr<extras> more;
};

static_assert(sizeof(packet) <= letter_overhead);

/// For the operation that moves an attachment.
inline loan loan_of(buffer data) {
  return {data.bytes(), nullptr, std::make_unique<holder_of<buffer>>(std::move(data))};
}

/// The parts of a packet's body, where they lie.
struct packet_view {
  /// Nothing if the body makes no sense.
  static std::optional<packet_view> of(letter_form form, byte_view body);

  named_actor named(std::size_t index) const;
  std::uint64_t attachment_size(std::size_t index) const;

  byte_view message;
  /// Of a packet that is not full. 0 if there is none.
  caf::actor_id sender = 0;
  packet_footer footer;
  byte_view actors;
  byte_view sizes;
};

} // namespace tutti::detail
