#pragma once

#include <tutti/layout.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace tutti::detail {

/// Why `shape` cannot describe a buffer of `buffer_size` bytes, if it cannot.
std::optional<std::string> misfit(const layout& shape, std::size_t buffer_size);

/// Where the bytes of `shape` start, if they form one ascending run. An empty layout starts at 0.
std::optional<std::ptrdiff_t> contiguous_start(const layout& shape);

/// Fills `out` with the bytes from `position` on of the message that `shape` describes at `base`.
/// Finding the position does not walk the bytes before it.
void pack(const layout& shape, const std::byte* base, std::uint64_t position,
          std::span<std::byte> out);

/// The reverse of `pack`.
void unpack(const layout& shape, std::byte* base, std::uint64_t position,
            std::span<const std::byte> in);

} // namespace tutti::detail
