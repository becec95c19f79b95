#pragma once

#include <tutti/detail/bulk_inspectors.hpp>

#include <array>
#include <charconv>

namespace tutti::detail {

/// Writes values of CAF 0.17 with numbers as they lie in memory, so that a vector of them is one
/// copy. CAF's own writer also loses NaN and -0, and never returns for an infinity.
class plain_serializer final : public bulk_serializer {
public:
  plain_serializer(caf::actor_system& system, std::vector<char>& out)
      : bulk_serializer(system), out_(out) {}

  caf::error begin_object(std::uint16_t& number, std::string& name) override {
    plain(number);
    return number != 0 ? caf::error{} : text(name);
  }

  caf::error begin_sequence(std::size_t& size) override {
    if (size > UINT32_MAX)
      return caf::make_error(caf::sec::runtime_error, "a sequence has 2^32 elements or more");
    std::size_t rest = size;
    for (; rest >= 0x80; rest >>= 7)
      out_.push_back(static_cast<char>(rest | 0x80));
    out_.push_back(static_cast<char>(rest));
    return {};
  }

  caf::error end_object() override { return {}; }
  caf::error end_sequence() override { return {}; }

  caf::error apply_raw(std::size_t size, void* from) override {
    const auto* const first = static_cast<const char*>(from);
    out_.insert(out_.end(), first, first + size);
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

  // Processors differ in its layout.
  caf::error apply_impl(long double& value) override {
    std::array<char, 64> room{};
    std::string digits{room.data(), std::to_chars(room.begin(), room.end(), value).ptr};
    return text(digits);
  }

private:
  caf::error plain(auto& value) { return apply_raw(sizeof value, &value); }

  template <class Char>
  caf::error text(std::basic_string<Char>& value) {
    std::size_t size = value.size();
    if (auto failure = begin_sequence(size))
      return failure;
    return apply_raw(size * sizeof(Char), value.data());
  }

  std::vector<char>& out_;
};

} // namespace tutti::detail
