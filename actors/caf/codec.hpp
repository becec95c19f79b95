#pragma once

// Turns CAF's messages into bytes and back. A message goes as the number of its elements, the place
// of each one's type in the sender's table of types, and the elements as CAF writes them. Peers
// exchange their tables when they meet.

#include "actors/caf/handles.hpp"

#include <tutti/buffer.hpp>
#include <tutti/detail/membership_type.hpp>
#include <tutti/detail/window_types.hpp>

namespace tutti::detail {

/// What CAF's serialiser writes to.
using serialised_bytes = std::vector<std::conditional_t<TUTTI_CAF_1, std::byte, char>>;

/// The large buffers of the message that this thread is encoding or decoding.
class buffers_apart {
public:
  /// A smaller one is cheaper to copy.
  static constexpr std::size_t least_size = 8 << 10;

  buffers_apart(const void* inspector, std::vector<buffer>& list);
  buffers_apart(const buffers_apart&) = delete;
  buffers_apart& operator=(const buffers_apart&) = delete;
  ~buffers_apart();

  static bool put(const void* inspector, const buffer& data);

  /// Throws if the buffer that came apart does not fit the message.
  static bool take(const void* inspector, std::uint64_t size, buffer& data);

private:
  static buffers_apart* serving(const void* inspector, std::uint64_t size);

  const void* inspector_;
  std::vector<buffer>& list_;
  std::size_t taken_ = 0;
  buffers_apart* outer_;
};

/// Adds `buffer` to the types of a configuration.
void register_types(caf::actor_system_config& config);

/// A peer's table of types, set beside ours.
class peer_types {
public:
  virtual ~peer_types() = default;

  /// Fails with a cause that names the type. It may throw what users' `inspect` throws.
  virtual tl::expected<caf::message, std::string>
  decode(byte_view bytes, std::vector<buffer>& apart, caf::proxy_registry& proxies) const = 0;
};

/// The types that an actor system knows. Any thread may use it.
class type_table {
public:
  static std::unique_ptr<type_table> of(caf::actor_system& system);

  virtual ~type_table() = default;

  /// By their place. Some may be empty.
  virtual std::vector<std::string> names() const = 0;

  virtual std::unique_ptr<peer_types> compare(std::vector<std::string> theirs) const = 0;

  /// Fails like `decode`.
  virtual tl::expected<void, std::string> encode(const message_contents& contents,
                                                 serialised_bytes& out,
                                                 std::vector<buffer>& apart) const = 0;

  /// Peers must agree on it: the versions of CAF write the same value differently.
  static constexpr std::uint32_t format = TUTTI_CAF_1;
};

/// The list of types at the start of a message.
class type_places {
public:
  using place = std::uint16_t;

  static void append(serialised_bytes& out, std::size_t number) {
    out.push_back(static_cast<serialised_bytes::value_type>(number & 0xff));
    out.push_back(static_cast<serialised_bytes::value_type>(number >> 8));
  }

  /// Nothing if the bytes are too few, or a place lies beyond the table.
  static std::optional<type_places> read(byte_view message, std::size_t table_size);

  std::size_t size() const { return number(0); }
  place operator[](std::size_t index) const { return number(index + 1); }
  byte_view elements() const { return bytes_.subspan((size() + 1) * sizeof(place)); }

private:
  explicit type_places(byte_view bytes) : bytes_(bytes) {}

  place number(std::size_t index) const {
    place value;
    std::memcpy(&value, bytes_.data() + index * sizeof value, sizeof value);
    return value;
  }

  byte_view bytes_;
};

// The causes that both versions give.
std::string unknown_to_receiver(std::string_view type);
std::string unreadable(std::string_view type, const std::string& detail);
std::string unwritable(std::string_view type, const std::string& detail);

} // namespace tutti::detail
