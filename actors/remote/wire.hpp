#pragma once

// What two couriers say to each other. `docs/internals/components.md` tells how it fits together.

#include "actors/buffers/buffer_segment.hpp"
#include "actors/messaging/letters/letter.hpp"

namespace tutti::detail {

/// The comments give the header's `tag`, its `word`, and the body. An actor is its CAF ID.
enum class letter_kind : std::uint8_t {
  // Their body is a message, as `packet` lays it out. Those with one tag are delivered in order.
  message, ///< The receiver; CAF's message ID.
  link,    ///< The actor that the sender has linked to.
  unlink,  ///< The actor that it has unlinked from.
  service, ///< 0; a call ID. The message begins with a `service_verb`.
  exited,  ///< 0; an actor. The message is its exit reason.

  // Control letters, which hold no message.
  hello,      ///< 0; 0; a `hello_body`.
  credit,     ///< An actor; how much it has consumed; how much it has set aside.
  acquire,    ///< An actor; the process from which its handle came.
  introduced, ///< An actor; the process that has acquired the handle which you passed on.
  release,    ///< An actor; how many references are released. Also asks for the last credit.
  forget,     ///< An actor, whose proxy is gone.
  delegated,  ///< An actor; the ID of its request; the process that has that now.
  named,      ///< An actor; an `actor_name::kind`; the name. It comes before the actor's handle.
  bundle,     ///< 0; their number; letters, each as its header, a `u32` size and its body.

  // About shared buffers: see `attachment_exchange`.
  taken,       ///< An attachment's number.
  copy_wanted, ///< An attachment's number.
  invite_me,   ///< An attachment's number.
  invited,     ///< A segment; the key of the invitation, or 0.
};

/// How a message's body is laid out, and whether it counts against the window.
struct letter_form {
  letter_kind kind{};
  /// It has a `packet_footer`. Otherwise the encoded message is followed only by its sender's ID.
  bool full = false;
  bool counted = false;
  /// The body ends with a key for a `keyed_actor`, and then the `key_size` of that.
  bool keyed = false;
};

using key_size = std::uint16_t;

/// The most bytes in a letter's body. Only the handles and the buffers of a message add up to much.
inline constexpr std::size_t largest_letter = 16 << 20;

/// A message names a type by 16 bits.
inline constexpr std::size_t most_types = 1 << 16;

/// Whether `form_of` may be called: each flag is 0 or 1.
inline bool has_valid_form(const frame_header& header) {
  return (header.context & ~0x010101ffU) == 0;
}

inline letter_form form_of(const frame_header& header) {
  return std::bit_cast<letter_form>(header.context);
}

inline void set_form(frame_header& header, letter_form form) {
  header.context = std::bit_cast<std::uint32_t>(form);
}

inline std::unique_ptr<letter> make_control_letter(letter_kind kind, std::uint64_t tag,
                                                   std::uint64_t word) {
  auto made = std::make_unique<letter>();
  set_form(made->header, {kind});
  made->header.tag = tag;
  made->header.word = word;
  return made;
}

/// An actor that a message names: its sender, a stage, or a handle in its contents.
struct named_actor {
  static constexpr std::uint64_t nowhere = ~std::uint64_t{0};

  std::uint64_t origin = 0;
  std::uint64_t id = 0;
  /// The number of its process.
  std::uint64_t home = nowhere;
};

struct attachment_header {
  std::uint64_t size = 0;
  /// Empty if the bytes follow as a message.
  block_reference block;
};

/// A full body is the encoded message, the `named_actor`s, the `attachment_header`s, and this.
/// The first actor is the sender, then come the stages, and then the handles in the message.
struct packet_footer {
  std::uint32_t actors = 0;
  std::uint32_t stages = 0;
  std::uint32_t attachments = 0;
  /// Whether the encoded message is the last attachment. Its signature then stands in its place.
  std::uint32_t message_attached = 0;
};

/// Attachments go as tagged messages in a context that no communicator has, numbered from 1.
inline constexpr context_id attachment_context{~std::uint32_t{0}};

/// About what a message takes in memory besides its bytes, in the sender and in the receiver.
inline constexpr std::uint64_t letter_overhead = 192;

/// A sender's limits for its flow to each actor. Its receivers compute credit with the same limits.
struct flow_limits {
  flow_limits() = default;
  explicit flow_limits(const config& values)
      : window(std::min(values.actor_window.value(), values.actor_budget.value() / 2)),
        budget(values.actor_budget.value()) {}

  /// How much credit a message of so many bytes takes, with the attachments that are not shared. A
  /// full letter takes more memory. The cost has a ceiling, or one large message would make the
  /// next send fail.
  std::uint64_t cost_of(letter_form form, std::uint64_t bytes) const {
    return form.counted ? std::min(bytes + (form.full ? 3 : 1) * letter_overhead,
                                   std::max(window, budget / 8))
                        : 0;
  }

  std::uint64_t window = 0;
  std::uint64_t budget = 0;
};

/// The start of a hello. The names of all types follow, with a NUL after each.
struct hello_body {
  /// The sender's `type_table::format`. Peers must agree on it.
  std::uint64_t format = 0;
  std::uint64_t origin = 0;
  flow_limits limits;
};

} // namespace tutti::detail
