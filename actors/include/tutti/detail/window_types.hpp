#pragma once

// Lets a `window_key` and a `put_notice` be in CAF messages.

#include <tutti/detail/caf_version.hpp>
#include <tutti/window_key.hpp>

#include <caf/fwd.hpp>
#include <caf/type_id.hpp>
#if !TUTTI_CAF_1
#include <caf/meta/load_callback.hpp>
#include <caf/meta/type_name.hpp>
#endif

#include <array>
#include <bit>

namespace tutti {

/// Lets CAF save and load a `window_key`.
template <class Inspector>
auto inspect(Inspector& f, window_key& key) {
  auto words = std::bit_cast<std::array<std::uint64_t, 3>>(key);
  const auto store = [&] { key = std::bit_cast<window_key>(words); };
#if TUTTI_CAF_1
  return f.object(key)
      .on_load([&] { return store(), true; })
      .fields(f.field("home", words[0]), f.field("id", words[1]), f.field("size", words[2]));
#else
  return f(caf::meta::type_name("window_key"), words[0], words[1], words[2],
           caf::meta::load_callback([&] { return store(), caf::error{}; }));
#endif
}

/// Lets CAF save and load a `put_notice`.
template <class Inspector>
auto inspect(Inspector& f, put_notice& notice) {
  std::int32_t source = notice.source.value();
  std::uint64_t size = notice.size.value();
  const auto store = [&] {
    notice.source = source;
    notice.size = byte_count{size};
  };
#if TUTTI_CAF_1
  return f.object(notice)
      .on_load([&] { return store(), true; })
      .fields(f.field("window", notice.window), f.field("source", source),
              f.field("offset", notice.offset), f.field("size", size),
              f.field("value", notice.value));
#else
  return f(caf::meta::type_name("put_notice"), notice.window, source, notice.offset, size,
           notice.value, caf::meta::load_callback([&] { return store(), caf::error{}; }));
#endif
}

} // namespace tutti

// The IDs before that of `membership_change`.
CAF_BEGIN_TYPE_ID_BLOCK(tutti_windows, caf::first_custom_type_id - 4)
CAF_ADD_TYPE_ID(tutti_windows, (tutti::window_key))
CAF_ADD_TYPE_ID(tutti_windows, (tutti::put_notice))
CAF_END_TYPE_ID_BLOCK(tutti_windows)
