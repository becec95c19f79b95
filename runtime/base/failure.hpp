#pragma once

#include <tutti/error.hpp>

namespace tutti::detail {

/// An error, for `return failure(...);` from a function that returns a `result`.
inline tl::unexpected<error> failure(errc code, std::string operation, std::string cause,
                                     std::optional<rank> peer = {}) {
  return tl::unexpected{error{code, std::move(operation), std::move(cause), peer}};
}

[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

} // namespace tutti::detail

/// Aborts on a bug in Tutti, in every build. Never use it for what input, a peer or the system can
/// cause.
#define TUTTI_ASSERT(condition)                                                                    \
  ((condition) ? void() : ::tutti::detail::assertion_failed(#condition, __FILE__, __LINE__))
