#pragma once

#include <tutti/error.hpp>

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace tutti::test {

/// For `EXPECT_TRUE(succeeded(...))`, which shows the error if there is one.
template <class T>
::testing::AssertionResult succeeded(const result<T>& outcome) {
  return outcome ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << outcome.error();
}

/// Whether `outcome` is an error of kind `code` whose message contains `text`.
template <class T>
::testing::AssertionResult failed(const result<T>& outcome, errc code, std::string_view text = "") {
  if (outcome)
    return ::testing::AssertionFailure() << "it succeeded";
  const error& why = outcome.error();
  if (why.code() == code && why.message().find(text) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "error " << static_cast<int>(why.code()) << ": " << why;
}

/// For tests to which the tag does not matter.
inline constexpr tag label{1};

using bytes = std::vector<std::byte>;

/// Bytes that depend on `seed` and on their position, so that misplaced ones show.
inline bytes pattern(std::size_t size, std::uint64_t seed) {
  bytes made((size + 7) / 8 * 8);
  for (std::size_t i = 0; i < made.size(); i += 8) {
    const std::uint64_t word = (seed * 0x10001 + i + 1) * 0x9e3779b97f4a7c15;
    std::memcpy(made.data() + i, &word, sizeof word);
  }
  made.resize(size);
  return made;
}

/// Compares without printing megabytes.
inline bool same(std::span<const std::byte> a, std::span<const std::byte> b) {
  return a.size() == b.size() && (a.empty() || std::memcmp(a.data(), b.data(), a.size()) == 0);
}

} // namespace tutti::test

#define EXPECT_OK(outcome) EXPECT_TRUE(::tutti::test::succeeded(outcome))
#define ASSERT_OK(outcome) ASSERT_TRUE(::tutti::test::succeeded(outcome))
#define EXPECT_FAILS(...) EXPECT_TRUE(::tutti::test::failed(__VA_ARGS__))

#ifdef TUTTI_SANITIZED
#define SKIP_UNDER_SANITIZERS() GTEST_SKIP() << "a sanitizer's own memory would drown this test"
#else
#define SKIP_UNDER_SANITIZERS() void()
#endif
