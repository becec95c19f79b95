#include "actors/caf/codec.hpp"

namespace tutti::detail {

namespace {

constinit thread_local attached_buffers* innermost = nullptr;

} // namespace

attached_buffers::attached_buffers(const void* inspector, std::vector<buffer>& list)
    : inspector_(inspector), list_(list), outer_(std::exchange(innermost, this)) {}

attached_buffers::~attached_buffers() {
  innermost = outer_;
}

// A user's `inspect` may run a serialiser of its own, which must get the bytes.
attached_buffers* attached_buffers::serving(const void* inspector, std::uint64_t size) {
  return size >= least_size && innermost != nullptr && innermost->inspector_ == inspector
             ? innermost
             : nullptr;
}

bool attached_buffers::put(const void* inspector, const buffer& data) {
  attached_buffers* self = serving(inspector, data.size());
  if (self != nullptr)
    self->list_.push_back(data);
  return self != nullptr;
}

bool attached_buffers::take(const void* inspector, std::uint64_t size, buffer& data) {
  attached_buffers* self = serving(inspector, size);
  if (self == nullptr)
    return false;
  if (self->taken_ == self->list_.size() || self->list_[self->taken_].size() != size)
    throw std::runtime_error{"a buffer stands where the sender had none"};
  data = self->list_[self->taken_++];
  return true;
}

std::optional<type_indices> type_indices::read(byte_view message, std::size_t table_size) {
  const type_indices found{message};
  if (message.size() < sizeof(index_type) || message.size() / sizeof(index_type) <= found.size())
    return std::nullopt;
  for (std::size_t i = 0; i < found.size(); ++i)
    if (found[i] >= table_size)
      return std::nullopt;
  return found;
}

} // namespace tutti::detail
