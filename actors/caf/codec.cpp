#include "actors/caf/codec.hpp"

#include "runtime/base/byte_io.hpp"

#include <fmt/format.h>

namespace tutti::detail {

namespace {

constinit thread_local attached_buffers* innermost = nullptr;

constexpr std::size_t most_types_described = 16;

#if TUTTI_CAF_1

std::size_t leading_atom_size(const type_indices&) {
  return 0;
}

std::string atom_name(byte_view) {
  return {};
}

#else

// All atoms of CAF 0.17 have one type.
std::size_t leading_atom_size(const type_indices& types) {
  const bool leads = types.size() != 0 && types[0] == caf::type_nr<caf::atom_value>::value;
  return leads && types.elements().size() >= sizeof(caf::atom_value) ? sizeof(caf::atom_value) : 0;
}

std::string atom_name(byte_view bytes) {
  caf::atom_value atom{};
  byte_reader{bytes}.plain(atom);
  return to_string(atom);
}

#endif

} // namespace

attached_buffers::attached_buffers(const void* inspector, attachment_list& list)
    : inspector_(inspector), list_(list), outer_(std::exchange(innermost, this)) {}

attached_buffers::~attached_buffers() {
  innermost = outer_;
}

// A user's `inspect` may run a serialiser of its own, which must get the bytes.
attached_buffers* attached_buffers::serving(const void* inspector) {
  return innermost != nullptr && innermost->inspector_ == inspector ? innermost : nullptr;
}

std::uint64_t attached_buffers::put(const void* inspector, const buffer& data) {
  attached_buffers* self = serving(inspector);
  if (self == nullptr || self->list_.is_closed ||
      (data.size() < attachment_list::least_size && !(self->list_.shares && data.is_shared())))
    return data.size();
  self->list_.buffers.push_back(data);
  return data.size() | attached_mark;
}

bool attached_buffers::take(const void* inspector, std::uint64_t word, buffer& data) {
  attached_buffers* self = serving(inspector);
  if (self == nullptr || (word & attached_mark) == 0)
    return false;
  const auto& buffers = self->list_.buffers;
  if (self->taken_ == buffers.size() || (buffers[self->taken_].size() | attached_mark) != word)
    throw std::runtime_error{"a buffer stands where the sender had none"};
  data = buffers[self->taken_++];
  return true;
}

std::uint64_t attach_buffer(const void* inspector, const buffer& data) {
  return attached_buffers::put(inspector, data);
}

bool take_attached_buffer(const void* inspector, std::uint64_t word, buffer& data) {
  return attached_buffers::take(inspector, word, data);
}

byte_view signature_of(byte_view message) {
  const auto types = type_indices::read(message, SIZE_MAX);
  if (!types)
    return {};
  return message.first(message.size() - types->elements().size() + leading_atom_size(*types));
}

std::string describe_signature(byte_view signature, const std::vector<std::string>& types) {
  const auto indices = type_indices::read(signature, types.size());
  if (!indices)
    return "(?)";
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(indices->size(), most_types_described); ++i) {
    const std::string& name = types[(*indices)[i]];
    names.push_back(name.substr(name.starts_with('@') ? 1 : 0));
  }
  if (leading_atom_size(*indices) != 0)
    names.front() = atom_name(indices->elements());
  return fmt::format("({:.200})", fmt::to_string(fmt::join(names, ", ")));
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
