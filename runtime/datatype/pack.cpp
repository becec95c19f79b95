#include "runtime/base/failure.hpp"
#include "runtime/datatype/packing.hpp"
#include "runtime/datatype/runs.hpp"

#include <tutti/pack.hpp>

#include <fmt/core.h>

namespace tutti {

namespace {

result<void> check_packing(const char* verb, const layout& shape, std::size_t buffer_size,
                           std::size_t packed_size) {
  if (auto why = detail::misfit(shape, buffer_size))
    return detail::failure(errc::invalid_argument, verb, std::move(*why));
  if (packed_size > shape.size().value())
    return detail::failure(
        errc::invalid_argument, verb,
        fmt::format("the layout selects {} bytes, not {}", shape.size().value(), packed_size));
  return {};
}

} // namespace

result<void> pack(const layout& shape, std::span<const std::byte> buffer,
                  std::span<std::byte> packed) {
  return check_packing("pack", shape, buffer.size(), packed.size()).map([&] {
    detail::pack(shape, buffer.data(), 0, packed);
  });
}

result<void> unpack(const layout& shape, std::span<std::byte> buffer,
                    std::span<const std::byte> packed) {
  return check_packing("unpack", shape, buffer.size(), packed.size()).map([&] {
    detail::unpack(shape, buffer.data(), 0, packed);
  });
}

bool is_one_run(const layout& shape) {
  return detail::contiguous_start(shape).has_value();
}

result<std::vector<byte_run>> runs_of(const layout& shape, std::size_t buffer_size) {
  std::vector<byte_run> runs;
  const auto add = [&runs](std::uint64_t offset, std::uint64_t length) {
    if (!runs.empty() && runs.back().offset + runs.back().length == offset)
      runs.back().length += length;
    else
      runs.push_back({offset, length});
    return true;
  };
  return check_packing("list a layout's runs", shape, buffer_size, 0).map([&] {
    detail::for_each_run(shape, 0, shape.size().value(), add);
    return std::move(runs);
  });
}

} // namespace tutti
