#include <tutti/buffer.hpp>

#include <algorithm>
#include <cstring>

namespace tutti {

buffer::buffer(byte_count size) : buffer(for_overwrite(size)) {
  std::ranges::fill(bytes(), std::byte{});
}

buffer buffer::for_overwrite(byte_count size) {
  buffer made;
  made.bytes_.reset(new std::byte[size.value()]);
  made.size_ = size.value();
  return made;
}

buffer buffer::copy_of(std::span<const std::byte> bytes) {
  auto made = for_overwrite(byte_count{bytes.size()});
  std::ranges::copy(bytes, made.data());
  return made;
}

bool operator==(const buffer& a, const buffer& b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

std::string to_string(const buffer& data) {
  return "buffer(" + std::to_string(data.size()) + " bytes)";
}

} // namespace tutti
