#include "runtime/progress/lasting_memory.hpp"

#include <functional>

namespace tutti::detail {

namespace {

const std::byte* end_of(std::span<const std::byte> bytes) {
  return std::to_address(bytes.end());
}

bool holds(std::span<const std::byte> whole, std::span<const std::byte> part) {
  return std::less_equal{}(whole.data(), part.data()) &&
         std::less_equal{}(end_of(part), end_of(whole));
}

} // namespace

void lasting_memory::sparse_area::forget(std::span<const std::byte> part) {
  auto next = parts_.upper_bound(part.data());
  while (next != parts_.end() && next->second.memory.data() < end_of(part))
    next = parts_.erase(next);
}

lasting_memory::range* lasting_memory::covering(std::span<std::byte> part) {
  if (auto found = ranges_.upper_bound(part.data());
      found != ranges_.begin() && holds((--found)->memory, part))
    return &*found;
  for (sparse_area& each : sparse_) {
    if (!part.empty() && holds(each.memory_, part)) {
      each.forget(part);
      return &each.parts_.try_emplace(end_of(part), *this, part).first->second;
    }
  }
  return nullptr;
}

} // namespace tutti::detail
