#pragma once

#include <tutti/buffers.hpp>
#include <tutti/detail/caf_version.hpp>
#include <tutti/types.hpp>

#include <caf/span.hpp>
#include <caf/type_id.hpp>

#include <string>
#include <vector>

namespace tutti {

namespace detail {
class buffer_segment;
} // namespace detail

/// Bulk data for actors' messages. Copies share the bytes. A large one goes to another process
/// straight from and into memory, without being serialised, so do not write to it once it is sent.
/// One from `node::allocate` is not copied at all within a host.
class buffer {
public:
  /// Has no bytes.
  buffer() = default;

  /// Filled with zeros.
  explicit buffer(byte_count size);

  /// Takes over a container, such as a vector or a string, without copying its elements.
  template <class Container>
    requires(detail::writable<Container> && detail::owned<Container>)
  explicit buffer(Container&& moved) {
    const auto kept = std::make_shared<Container>(std::forward<Container>(moved));
    const auto all = std::as_writable_bytes(std::span{*kept});
    bytes_ = {kept, all.data()};
    size_ = all.size();
  }

  /// A buffer with its own copy of `bytes`.
  static buffer copy_of(std::span<const std::byte> bytes);

  /// A buffer whose bytes are uninitialised.
  static buffer for_overwrite(byte_count size);

  /// The first byte, which all copies share.
  std::byte* data() const { return bytes_.get(); }
  /// The number of bytes.
  std::size_t size() const { return size_; }
  /// Whether it has no bytes.
  bool empty() const { return size_ == 0; }
  /// Whether it lies in shared memory, and so passes to the host's other processes without a copy.
  bool is_shared() const;
  /// All the bytes, which may be written until the buffer is sent.
  std::span<std::byte> bytes() const { return {data(), size_}; }

  /// The bytes as objects of type `T`. Those of a received buffer suit any ordinary alignment.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), size_ / sizeof(T)};
  }

  /// Compares the bytes.
  friend bool operator==(const buffer& a, const buffer& b);

private:
  friend class detail::buffer_segment;

  std::shared_ptr<std::byte[]> bytes_;
  std::size_t size_ = 0;
};

/// Such as "buffer(100 bytes)".
std::string to_string(const buffer& data);

namespace detail {

/// A buffer is saved as a word with its size, and then its bytes. If the word has this mark, they
/// travel as an attachment instead, which only Tutti's own inspectors arrange.
inline constexpr std::uint64_t attached_mark = std::uint64_t{1} << 63;

/// Returns that word.
std::uint64_t attach_buffer(const void* inspector, const buffer& data);

/// Returns false if the bytes follow the word. Throws if the attachment is missing.
bool take_attached_buffer(const void* inspector, std::uint64_t word, buffer& data);

} // namespace detail

#if TUTTI_CAF_1

/// Lets CAF save and load a buffer, also as a field of your own types.
template <class Inspector>
bool inspect(Inspector& f, buffer& data) {
  if (f.has_human_readable_format()) {
    return f.apply([&] { return std::vector(data.bytes().begin(), data.bytes().end()); },
                   [&](std::vector<std::byte> bytes) {
                     data = buffer{std::move(bytes)};
                     return true;
                   });
  }
  if constexpr (Inspector::is_loading) {
    std::uint64_t word = 0;
    if (!f.value(word))
      return false;
    if (detail::take_attached_buffer(&f, word, data))
      return true;
    data = buffer::for_overwrite(byte_count{word});
    return f.value(caf::span<std::byte>{data.data(), data.size()});
  } else {
    const std::uint64_t word = detail::attach_buffer(&f, data);
    return f.value(word) &&
           (word != data.size() || f.value(caf::span<const std::byte>{data.data(), data.size()}));
  }
}

#else

/// Lets CAF save a buffer, also as a field of your own types.
caf::error inspect(caf::serializer& sink, buffer& data);
/// Lets CAF load a buffer.
caf::error inspect(caf::deserializer& source, buffer& data);

#endif

} // namespace tutti

// The last ID before the users', which CAF and its modules leave free.
CAF_BEGIN_TYPE_ID_BLOCK(tutti_types, caf::first_custom_type_id - 1)
CAF_ADD_TYPE_ID(tutti_types, (tutti::buffer))
CAF_END_TYPE_ID_BLOCK(tutti_types)
