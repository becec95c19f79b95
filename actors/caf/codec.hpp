#pragma once

// Turns CAF's messages into bytes and back. A message goes as the number of its elements, the index
// of each one's type in the sender's table of types, and the elements as CAF writes them. Peers
// exchange their tables when they meet.

#include "actors/caf/handles.hpp"

#include <tutti/buffer.hpp>
#include <tutti/detail/bulk_inspectors.hpp>
#include <tutti/detail/membership_type.hpp>
#include <tutti/detail/topic_types.hpp>
#include <tutti/detail/window_types.hpp>

#include <fmt/core.h>

namespace tutti::detail {

/// What CAF's serialiser writes to.
using serialised_bytes = std::vector<std::conditional_t<TUTTI_CAF_1, std::byte, char>>;

/// The buffers that travel beside a message.
struct attachment_list {
  /// A smaller buffer is cheaper to copy.
  static constexpr std::size_t least_size = 8 << 10;

  std::vector<buffer> buffers;
  /// Whether the receiver can map shared buffers, which are then attached at any size.
  bool shares = false;
  /// Whether nothing can travel beside the message, so that all buffers are copied into it.
  bool is_closed = false;
};

/// While it lives, the attachments that `inspector` meets on this thread go to or come from `list`,
/// instead of being copied into or out of the message's bytes.
class attached_buffers {
public:
  attached_buffers(const void* inspector, attachment_list& list);
  attached_buffers(const attached_buffers&) = delete;
  ~attached_buffers();

  // These implement `attach_buffer` and `take_attached_buffer`.
  static std::uint64_t put(const void* inspector, const buffer& data);
  static bool take(const void* inspector, std::uint64_t word, buffer& data);

private:
  static attached_buffers* serving(const void* inspector);

  const void* inspector_;
  attachment_list& list_;
  std::size_t taken_ = 0;
  attached_buffers* outer_;
};

/// Adds Tutti's own message types, such as `buffer`, to a configuration.
void register_types(caf::actor_system_config& config);

/// A peer's table of types, matched with ours. It decodes that peer's messages.
class peer_types {
public:
  virtual ~peer_types() = default;

  /// The peer's, by index.
  virtual const std::vector<std::string>& names() const = 0;

  /// Fails with a cause that names the type. It may throw what users' `inspect` throws.
  virtual tl::expected<caf::message, std::string>
  decode(byte_view bytes, attachment_list& attachments, caf::proxy_registry& proxies) const = 0;
};

/// The types that an actor system knows. Any thread may use it.
class type_table {
public:
  static std::unique_ptr<type_table> of(caf::actor_system& system);

  virtual ~type_table() = default;

  /// By index. Some may be empty.
  virtual const std::vector<std::string>& names() const = 0;

  virtual std::unique_ptr<peer_types> compare(std::vector<std::string> theirs) const = 0;

  /// Fails like `decode`. Appends the handles that it has saved to `handles`, also if it fails.
  virtual tl::expected<void, std::string> encode(const message_contents& contents,
                                                 serialised_bytes& out,
                                                 attachment_list& attachments,
                                                 std::vector<actor_key>& handles) const = 0;

  /// Peers must agree on it: the versions of CAF write the same value differently.
  static constexpr std::uint32_t format = TUTTI_CAF_1;
};

/// The list of types at the start of a message.
class type_indices {
public:
  using index_type = std::uint16_t;

  static void append(serialised_bytes& out, std::size_t number) {
    out.push_back(static_cast<serialised_bytes::value_type>(number & 0xff));
    out.push_back(static_cast<serialised_bytes::value_type>(number >> 8));
  }

  /// Nothing if the bytes are too few, or an index lies beyond the table.
  static std::optional<type_indices> read(byte_view message, std::size_t table_size);

  /// An index of a list that is known to be whole.
  static index_type at(byte_view message, std::size_t index) {
    return type_indices{message}[index];
  }

  std::size_t size() const { return number(0); }
  index_type operator[](std::size_t index) const { return number(index + 1); }
  byte_view elements() const { return bytes_.subspan((size() + 1) * sizeof(index_type)); }

private:
  explicit type_indices(byte_view bytes) : bytes_(bytes) {}

  index_type number(std::size_t index) const {
    index_type value;
    std::memcpy(&value, bytes_.data() + index * sizeof value, sizeof value);
    return value;
  }

  byte_view bytes_;
};

/// The start of an encoded message that tells what kind it is: its list of types, and on CAF 0.17
/// the value of a leading atom. Empty if the bytes are malformed.
byte_view signature_of(byte_view message);

/// Such as "(add, i32, i32)". `types` is the table of the message's sender.
std::string describe_signature(byte_view signature, const std::vector<std::string>& types);

// Error texts that the codecs of both versions of CAF share.

inline std::string unknown_to_receiver(std::string_view type) {
  return fmt::format("the receiver does not know the type {}", type);
}

inline std::string unreadable(std::string_view type, const std::string& detail) {
  return fmt::format("the receiver cannot read {}; is it the same on both sides? ({})", type,
                     detail);
}

inline std::string unwritable(std::string_view type, const std::string& detail) {
  return fmt::format("the type {} cannot be serialised ({})", type, detail);
}

} // namespace tutti::detail
