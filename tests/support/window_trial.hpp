#pragma once

#include "support/checks.hpp"

#include <tutti/window.hpp>

#include <complex>
#include <numeric>
#include <random>

namespace tutti::test {

/// Tries every kind of access on a window of `size` zeros that nobody else touches, and keeps a
/// model of what it must hold. `Finish` waits for a request and returns its result.
template <class Finish>
class window_trial {
public:
  static constexpr std::size_t size = 3 << 19;

  window_trial(remote_window target, Finish finish, std::uint64_t seed)
      : target_(std::move(target)), finish_(finish), random_(seed) {}

  /// Returns what the window holds afterwards.
  const bytes& run() {
    for (const std::size_t length : {0UL, 1UL, 8UL, 33UL, 16'368UL, 16'369UL, 300'001UL, size})
      put_and_get(length);
    many_at_once();
    with_layouts();
    accumulate<std::uint8_t>(0, 1001, bitwise_xor, std::bit_xor{});
    accumulate<std::int16_t>(2, 7, max, [](auto a, auto b) { return std::max(a, b); });
    accumulate<float>(4, 20'001, sum, std::plus{});
    accumulate<std::uint64_t>(8, 3000, product, std::multiplies{});
    accumulate<std::uint32_t>(3, 5000, sum, std::plus{});
    accumulate<std::complex<double>>(16, 2000, sum, std::plus{});
    accumulate<double>(24, 3, replace, [](auto, auto b) { return b; });
    accumulate<double>(24, 3, no_op, [](auto a, auto) { return a; });
    accumulate_with_layouts();
    single_elements();
    EXPECT_TRUE(same(finish_(target_.get(0, bytes(size))).value(), model_));
    return model_;
  }

private:
  std::span<std::byte> model(std::size_t offset, std::size_t length) {
    return std::span{model_}.subspan(offset, length);
  }

  template <class T>
  void store(std::size_t offset, const std::vector<T>& values) {
    std::ranges::copy(std::as_bytes(std::span{values}), model_.begin() + offset);
    EXPECT_OK(finish_(target_.put_synchronous(offset, values)));
  }

  void put_and_get(std::size_t length) {
    const std::size_t offset = random_() % (size - length + 1);
    store(offset, pattern(length, random_()));
    bytes back(length);
    EXPECT_OK(finish_(target_.get(offset, back)));
    EXPECT_TRUE(same(back, model(offset, length))) << length << " bytes";
  }

  // The requests are dropped, and one buffer is used again as soon as its put has ended.
  void many_at_once() {
    constexpr std::size_t each = 5003;
    bytes reused(each);
    for (std::size_t i = 0; i < 200; ++i) {
      auto data = pattern(each, random_());
      std::ranges::copy(data, model_.begin() + i * each);
      if (i % 50 == 0) {
        std::ranges::copy(data, reused.begin());
        EXPECT_OK(finish_(target_.put(i * each, reused)));
        std::ranges::fill(reused, std::byte{});
      } else {
        (void)target_.put(i * each, std::move(data));
      }
    }
    (void)target_.flush();
    EXPECT_TRUE(same(finish_(target_.get(0, bytes(size))).value(), model_));
  }

  void with_layouts() {
    constexpr std::size_t rows = 3000;
    const auto here = layout::strided(rows * 2, 8, layout::contiguous(byte_count{3}));
    const auto there = layout::strided(rows, -40, layout::indexed({10, 0}, layout::of<char>(3)));
    const auto data = pattern(rows * 16, random_());
    for (std::size_t i = 0; i < rows * 2; ++i)
      std::copy_n(&data[i * 8], 3, &model_[200'000 - i / 2 * 40 + (i % 2 == 0 ? 10 : 0)]);
    EXPECT_OK(finish_(target_.put_synchronous({200'000, there}, laid_out(data, here))));
    auto back = data;
    for (std::size_t i = 0; i < rows * 2; ++i)
      std::fill_n(&back[i * 8], 3, std::byte{});
    EXPECT_OK(finish_(target_.get({200'000, there}, laid_out(back, here))));
    EXPECT_TRUE(same(back, data));
    EXPECT_TRUE(same(finish_(target_.get(0, bytes(200'100))).value(), model(0, 200'100)));
  }

  template <class T>
  std::vector<T> small_numbers(std::size_t count) {
    std::vector<T> values(count);
    std::ranges::generate(values, [&] { return T(static_cast<std::uint8_t>(random_())); });
    return values;
  }

  // The second access follows the first without a flush.
  template <class T>
  void accumulate(std::size_t offset, std::size_t count, auto how, auto combine) {
    auto held = small_numbers<T>(count);
    const auto operands = small_numbers<T>(count);
    const auto apply = [&] {
      for (std::size_t i = 0; i < count; ++i)
        held[i] = static_cast<T>(combine(held[i], operands[i]));
    };
    store(offset, held);
    (void)target_.accumulate(offset, std::vector{operands}, how);
    apply();
    const auto before =
        finish_(target_.fetch_and_accumulate(offset, operands, std::vector<T>(count), how));
    EXPECT_TRUE(before.value() == held) << sizeof(T) << " bytes each at " << offset;
    apply();
    EXPECT_TRUE(finish_(target_.get(offset, std::vector<T>(count))).value() == held);
    std::ranges::copy(std::as_bytes(std::span{held}), model_.begin() + offset);
  }

  void accumulate_with_layouts() {
    constexpr std::size_t count = 2500;
    auto held = small_numbers<int>(3 * count);
    store(64, held);
    const auto operands = small_numbers<int>(2 * count);
    const auto before = finish_(target_.fetch_and_accumulate(
        {64, layout::strided(count, 12, layout::of<int>())},
        laid_out(operands, layout::strided(count, 8, layout::of<int>())), std::vector<int>(count),
        sum));
    for (std::size_t i = 0; i < count; ++i) {
      ASSERT_EQ(before.value()[i], held[3 * i]);
      held[3 * i] += operands[2 * i];
    }
    std::ranges::copy(std::as_bytes(std::span{held}), model_.begin() + 64);
  }

  void single_elements() {
    using pair = std::array<std::uint64_t, 2>;
    store(0, std::vector<std::int64_t>{5, 0, 1, 2});
    EXPECT_EQ(finish_(target_.fetch_and_op(0, 2L, sum)).value(), 5);
    EXPECT_EQ(finish_(target_.compare_and_swap(0, 5L, 9L)).value(), 7);
    EXPECT_EQ(finish_(target_.compare_and_swap(0, 7L, 9L)).value(), 7);
    EXPECT_EQ(finish_(target_.fetch_and_op(0, 3L, replace)).value(), 9);
    EXPECT_EQ(finish_(target_.fetch_and_op(0, 0L, no_op)).value(), 3);
    EXPECT_EQ(finish_(target_.compare_and_swap(16, pair{1, 3}, pair{})).value(), (pair{1, 2}));
    EXPECT_EQ(finish_(target_.compare_and_swap(16, pair{1, 2}, pair{4, 5})).value(), (pair{1, 2}));
    const std::array<std::int64_t, 4> held{3, 0, 4, 5};
    std::ranges::copy(std::as_bytes(std::span{held}), model_.begin());
  }

  remote_window target_;
  Finish finish_;
  std::mt19937_64 random_;
  bytes model_ = bytes(size);
};

inline constexpr std::size_t trial_size = window_trial<int>::size;

} // namespace tutti::test
