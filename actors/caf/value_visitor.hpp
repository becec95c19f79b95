#pragma once

#include <caf/serializer.hpp>

namespace tutti::detail {

/// A serialiser of CAF 1 that writes nothing. A subclass overrides the calls that it wants to see.
class value_visitor : public caf::serializer {
public:
  // clang-format off
  using type_list = caf::span<const caf::type_id_t>;
  bool begin_field(std::string_view) override { return true; }
  bool end_field() override { return true; }
  bool value(std::uint16_t) override { return true; }
  bool end_object() override { return true; }
  bool begin_field(std::string_view, bool) override { return true; }
  bool begin_field(std::string_view, type_list, std::size_t) override { return true; }
  bool begin_field(std::string_view, bool, type_list, std::size_t) override { return true; }
  bool begin_tuple(std::size_t) override { return true; }
  bool end_tuple() override { return true; }
  bool begin_sequence(std::size_t) override { return true; }
  bool end_sequence() override { return true; }
  bool value(std::byte) override { return true; }
  bool value(bool) override { return true; }
  bool value(std::int8_t) override { return true; }
  bool value(std::uint8_t) override { return true; }
  bool value(std::int16_t) override { return true; }
  bool value(std::int32_t) override { return true; }
  bool value(std::uint32_t) override { return true; }
  bool value(std::int64_t) override { return true; }
  bool value(std::uint64_t) override { return true; }
  bool value(float) override { return true; }
  bool value(double) override { return true; }
  bool value(long double) override { return true; }
  bool value(std::string_view) override { return true; }
  bool value(const std::u16string&) override { return true; }
  bool value(const std::u32string&) override { return true; }
  bool value(caf::span<const std::byte>) override { return true; }
  // clang-format on
};

} // namespace tutti::detail
