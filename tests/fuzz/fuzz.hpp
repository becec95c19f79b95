#pragma once

// A fuzz target is a file NAME_target.cpp with a `const target NAME_target{...}`, in a namespace of
// its own, as the folder is compiled as one. `replay_test.cpp` and `run.sh` find it from there.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace tutti::fuzz {

/// The fuzzer's bytes, taken from the front. Past their end there are zeros.
class input {
public:
  explicit input(std::span<const std::byte> all) : rest_(all) {}

  bool empty() const { return rest_.empty(); }

  /// At most `count`.
  std::span<const std::byte> take_bytes(std::size_t count) {
    const auto taken = rest_.first(std::min(count, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }

  std::span<const std::byte> take_rest() { return take_bytes(rest_.size()); }

  std::string_view take_rest_as_text() {
    const auto taken = take_rest();
    return {reinterpret_cast<const char*>(taken.data()), taken.size()};
  }

  /// `T` must be valid with any bits.
  template <class T>
  T take() {
    T value{};
    std::ranges::copy(take_bytes(sizeof value), reinterpret_cast<std::byte*>(&value));
    return value;
  }

  /// A number below `count`, from one byte.
  unsigned choose(unsigned count) { return take<std::uint8_t>() % count; }

private:
  std::span<const std::byte> rest_;
};

/// An input to start from, written as `seed{} << std::uint8_t{1} << header << text`.
struct seed : std::vector<std::byte> {
  template <class T>
  seed& operator<<(const T& value) {
    if constexpr (std::ranges::range<T>)
      return append(std::as_bytes(std::span{value}));
    else
      return append(std::as_bytes(std::span{&value, 1}));
  }

  seed& append(std::span<const std::byte> more) {
    for (const std::byte each : more)
      push_back(each);
    return *this;
  }
};

struct target {
  target(const char* name, void (*body)(input), std::vector<seed> (*first_inputs)())
      : run(body), seeds(first_inputs) {
    all()[name] = this;
  }

  static std::map<std::string, const target*>& all() {
    static std::map<std::string, const target*> known;
    return known;
  }

  void (*run)(input);
  /// Made by code, so that they follow the protocol when it changes.
  std::vector<seed> (*seeds)();
};

/// For what must hold whatever the input.
inline void require(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "not so: %s\n", what);
    std::abort();
  }
}

/// Reads every byte, so that ASan checks the whole range.
inline void touch(std::span<const std::byte> bytes) {
  static std::vector<std::byte> copy;
  copy.assign(bytes.begin(), bytes.end());
}

} // namespace tutti::fuzz
