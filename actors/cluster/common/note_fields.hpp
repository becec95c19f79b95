#pragma once

// Fields of notes that `byte_writer` and `byte_reader` lack. As with those, each function has a
// form for either direction.

#include "runtime/base/byte_io.hpp"

#include <optional>
#include <string>

namespace tutti::detail {

using note_writer = byte_writer<std::string>;

/// A count, and the elements of a container, each as `fields(element)` has it.
bool each_of(note_writer& out, const auto& all, auto fields) {
  out.plain(static_cast<std::uint32_t>(all.size()));
  return std::ranges::all_of(all, fields);
}

template <class Container>
bool each_of(byte_reader& in, Container& all, auto fields) {
  std::uint32_t count = 0;
  bool good = in.plain(count);
  for (; good && count > 0; --count) {
    auto next = [] {
      if constexpr (requires { typename Container::mapped_type; })
        return std::pair<typename Container::key_type, typename Container::mapped_type>{};
      else
        return typename Container::value_type{};
    }();
    good = fields(next);
    all.insert(all.end(), std::move(next));
  }
  return good;
}

/// A flag, and then the value if there is one.
template <class T>
bool if_present(note_writer& out, const std::optional<T>& value, auto fields) {
  return out.choice(value.has_value(), false, true) && (!value || fields(*value));
}

template <class T>
bool if_present(byte_reader& in, std::optional<T>& value, auto fields) {
  bool present = false;
  return in.choice(present, false, true) && (!present || fields(value.emplace()));
}

} // namespace tutti::detail
