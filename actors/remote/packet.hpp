#pragma once

#include "actors/remote/remote_context.hpp"
#include "actors/remote/wire.hpp"

namespace tutti::detail {

/// A letter that holds a message, on its way out. Any thread may make one.
struct packet final : letter {
  /// What only a packet with a footer has.
  struct extras {
    attachment_list attachments;
    /// Where in the body the `named_actor`s lie, and how many there are.
    std::size_t actors_at = 0;
    std::size_t actor_count = 0;
    /// The named actors, which `outgoing` looks up. Null for one that it does not know.
    std::vector<actor_ptr> actors;
    /// These keep the named actors alive until then.
    caf::message contents;
    std::vector<actor_ptr> stages;
  };

  /// Encodes a message, for a receiver that `shares` memory with this process or not. After a
  /// failure, the packet must go to `outgoing::discard`.
  tl::expected<void, std::string> fill(remote_context& context, letter_form form, bool shares,
                                       const message_contents& contents,
                                       std::span<const actor_ptr> stages = {});

  /// Call it after `fill`.
  void add_key(std::string_view key);

  letter_form form() const { return form_of(header); }
  caf::message_id id() const { return caf::message_id{header.word}; }
  bool is_request() const { return form().kind == letter_kind::message && id().is_request(); }
  bool names_actors() const { return more && more->actor_count > 1; }

  named_actor named(std::size_t index) const;
  void set_home(std::size_t index, process_id home);

  /// The receiver's proxy, if it is for an actor.
  actor_ptr to;
  actor_ptr sender;
  /// How much of the window it takes. 0 if it needs no credit.
  std::uint64_t cost = 0;
  std::unique_ptr<extras> more;
};

static_assert(sizeof(packet) <= letter_overhead);

/// Makes an attachment the data of a send or a receive.
inline untyped_buffer as_operation_data(buffer data) {
  return {data.bytes(), nullptr, std::make_unique<holder_of<buffer>>(std::move(data))};
}

/// Points to the parts of a received packet's body.
struct packet_view {
  /// Nothing if the body is malformed.
  static std::optional<packet_view> of(letter_form form, byte_view body);

  named_actor named(std::size_t index) const;
  attachment_header attachment(std::size_t index) const;

  byte_view message;
  std::optional<std::string_view> key;
  /// Only in a packet without a footer. 0 if there is no sender.
  caf::actor_id sender = 0;
  packet_footer footer;
  byte_view actors;
  byte_view attachments;
};

} // namespace tutti::detail
