#pragma once

#include "actors/caf/codec.hpp"

#include <map>

#include <tsl/robin_map.h>

namespace tutti::detail {

/// Counts messages by their list of types. It needs the progress lock.
class message_kinds {
public:
  struct counts {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  /// Its name, such as "(add, i32, i32)", and its counts. It lives as long as this object.
  using kind = std::pair<const std::string, counts>;

  /// The kinds of one sender, by a hash of their signatures.
  using index = tsl::robin_map<std::size_t, kind*>;

  /// `message` is encoded, and `types` is the table of its sender.
  kind& of(byte_view message, index& known, const std::vector<std::string>& types) {
    const byte_view signature = signature_of(message);
    const auto key = std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(signature.data()), signature.size()});
    if (const auto found = known.find(key); found != known.end()) [[likely]]
      return *found->second;
    if (known.size() == most_kinds)
      return *all_.try_emplace(others).first;
    auto name = describe_signature(signature, types);
    if (all_.size() >= most_kinds && !all_.contains(name))
      name = others;
    return *(known[key] = &*all_.try_emplace(std::move(name)).first);
  }

  const std::map<std::string, counts>& all() const { return all_; }

private:
  static constexpr std::size_t most_kinds = 256;
  static constexpr const char* others = "(others)";

  std::map<std::string, counts> all_;
};

} // namespace tutti::detail
