#pragma once

#include "transports/interface/frame.hpp"

#include <tutti/detail/bulk_inspectors.hpp>

#include <caf/duration.hpp>
#include <caf/sec.hpp>
#include <caf/type_erased_value.hpp>

#include <charconv>

namespace tutti::detail {

/// Reads what `plain_serializer` writes. CAF's own reader would allocate whatever a
/// length claims, and follow messages within messages until the stack overflows.
class bounded_deserializer final : public bulk_deserializer {
public:
  /// Limits how deeply values may be nested.
  static constexpr std::size_t most_stack_bytes = 256 << 10;

  /// Elements of an empty type take no bytes, so a sequence may claim this many without any.
  static constexpr std::size_t most_empty_elements = 1 << 16;

  bounded_deserializer(caf::execution_unit* context, byte_view bytes)
      : bulk_deserializer(context), rest_(bytes), stack_at_start_(stack_position()) {}

  std::size_t remaining() const { return rest_.size(); }

  /// Checks the unit of a `caf::duration`. CAF reads it unchecked, and later uses it as an index.
  void check(const caf::type_erased_value& value) {
    if (value.type().first == caf::type_nr<caf::duration>::value &&
        static_cast<const caf::duration*>(value.get())->unit > caf::time_unit::nanoseconds)
      violation_ = "it has no such unit";
  }

  /// The limit that was passed, or null. CAF drops some errors on their way out.
  const char* violation() const { return violation_; }

  caf::error begin_object(std::uint16_t& number, std::string& name) override {
    if (auto failure = check_depth())
      return failure;
    if (auto failure = plain(number); failure || number != 0)
      return failure;
    auto failure = apply_impl(name);
    // `check` never sees the values of a nested message.
    if ((name + '+').find("+@duration+") != std::string::npos)
      return refuse("a message within it holds a caf::duration; use a caf::timespan");
    return failure;
  }

  caf::error begin_sequence(std::size_t& size) override {
    size = 0;
    std::uint8_t digit = 0x80;
    for (int shift = 0; (digit & 0x80) != 0 && shift < 32; shift += 7) {
      if (auto failure = plain(digit))
        return failure;
      size |= std::size_t{digit & 0x7fU} << shift;
    }
    // The densest sequence is one of bits.
    if ((digit & 0x80) != 0 || size > 8 * rest_.size() + most_empty_elements)
      return refuse("a length exceeds the message");
    return check_depth();
  }

  caf::error end_object() override { return {}; }
  caf::error end_sequence() override { return {}; }

  const std::byte* take(std::size_t size) override {
    if (size > rest_.size())
      return nullptr;
    return std::exchange(rest_, rest_.subspan(size)).data();
  }

  caf::error apply_raw(std::size_t size, void* into) override {
    if (size > rest_.size())
      return caf::sec::end_of_stream;
    if (size != 0)
      std::memcpy(into, take(size), size);
    return {};
  }

protected:
  caf::error apply_impl(std::int8_t& value) override { return plain(value); }
  caf::error apply_impl(std::uint8_t& value) override { return plain(value); }
  caf::error apply_impl(std::int16_t& value) override { return plain(value); }
  caf::error apply_impl(std::uint16_t& value) override { return plain(value); }
  caf::error apply_impl(std::int32_t& value) override { return plain(value); }
  caf::error apply_impl(std::uint32_t& value) override { return plain(value); }
  caf::error apply_impl(std::int64_t& value) override { return plain(value); }
  caf::error apply_impl(std::uint64_t& value) override { return plain(value); }
  caf::error apply_impl(float& value) override { return plain(value); }
  caf::error apply_impl(double& value) override { return plain(value); }
  caf::error apply_impl(std::string& value) override { return text(value); }
  caf::error apply_impl(std::u16string& value) override { return text(value); }
  caf::error apply_impl(std::u32string& value) override { return text(value); }

  caf::error apply_impl(long double& value) override {
    std::string digits;
    auto failure = text(digits);
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return failure;
  }

private:
  static std::uintptr_t stack_position() {
    return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  }

  // CAF does not end every object that it begins, so counting them would not do.
  caf::error check_depth() {
    return stack_position() + most_stack_bytes < stack_at_start_ ? refuse("it is nested too deeply")
                                                                 : caf::error{};
  }

  caf::error refuse(const char* why) {
    violation_ = why;
    rest_ = {};
    return caf::sec::end_of_stream;
  }

  caf::error plain(auto& value) { return apply_raw(sizeof value, &value); }

  template <class Char>
  caf::error text(std::basic_string<Char>& value) {
    std::size_t size = 0;
    if (auto failure = begin_sequence(size))
      return failure;
    if (size > rest_.size() / sizeof(Char))
      return caf::sec::end_of_stream;
    value.resize(size);
    return apply_raw(size * sizeof(Char), value.data());
  }

  byte_view rest_;
  std::uintptr_t stack_at_start_;
  const char* violation_ = nullptr;
};

} // namespace tutti::detail
