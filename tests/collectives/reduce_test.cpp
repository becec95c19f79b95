#include "runtime/datatype/reduction.hpp"
#include "support/checks.hpp"

#include <cmath>
#include <random>
#include <set>
#include <string>

namespace tutti::test {
namespace {

using detail::reducer_for;
using detail::reducer_kind;
using detail::type_code_of;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

// -- What compiles -------------------------------------------------------------------------------

struct affine {
  affine(int scale_by, int then_add) : scale(scale_by), shift(then_add) {}
  int scale;
  int shift;
  int unused = 0;
};

static_assert(reducer_for<decltype(sum), const long long> && reducer_for<decltype(max)&, char>);
static_assert(!reducer_for<decltype(bitwise_or), float> &&
              !reducer_for<decltype(bitwise_or), bool>);
static_assert(!reducer_for<decltype(sum), bool> && !reducer_for<decltype(sum), std::byte>);
static_assert(!reducer_for<decltype(sum), long double> && !reducer_for<decltype(sum), affine>);
static_assert(!reducer_for<decltype(logical_or), float> && !reducer_for<int, int>);
static_assert(!reducer_for<decltype(min), std::complex<float>>);
static_assert(!reducer_for<decltype(min), located<int>> &&
              !reducer_for<decltype(min_location), int>);
static_assert(!reducer_for<decltype(min_location), located<bool>>);
static_assert(reducer_for<reducer<affine>, const affine> && !reducer_for<reducer<affine>, int>);
static_assert(reducer_for<reducer<void>, std::byte> && !reducer_for<reducer<void>, std::string>);
static_assert(std::is_trivial_v<float16> && sizeof(float16) == 2 && float16{1.5F} == 1.5F);
static_assert(std::is_trivial_v<bfloat16> && sizeof(bfloat16) == 2 && bfloat16{1.5F} == 1.5F);

// -- 16-bit floating point -----------------------------------------------------------------------

template <class Half>
unsigned bits_of(float value) {
  return std::bit_cast<std::uint16_t>(Half{value});
}

template <class Half>
void check_conversions(int fraction_bits, int bias) {
  const unsigned one = 1U << fraction_bits;
  const auto value_of = [&](unsigned bits) {
    const int exponent = static_cast<int>(bits / one);
    return std::ldexp(bits % one + (exponent > 0 ? one : 0),
                      std::max(exponent, 1) - bias - fraction_bits);
  };
  const auto widened = [](unsigned bits) -> float {
    return std::bit_cast<Half>(static_cast<std::uint16_t>(bits));
  };
  const unsigned infinite = 0x8000 - one;
  for (const unsigned sign : {0, 0x8000}) {
    const float unit = sign != 0 ? -1 : 1;
    for (unsigned bits = 0; bits < infinite; ++bits) {
      const float exact = unit * static_cast<float>(value_of(bits));
      const float tie = unit * static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
      ASSERT_EQ(std::bit_cast<unsigned>(widened(sign | bits)), std::bit_cast<unsigned>(exact));
      ASSERT_EQ(bits_of<Half>(exact), sign | bits);
      ASSERT_EQ(bits_of<Half>(std::nextafter(tie, 0.F)), sign | bits);
      ASSERT_EQ(bits_of<Half>(tie), sign | (bits + bits % 2));
      ASSERT_EQ(bits_of<Half>(std::nextafter(tie, unit * infinity)), sign | (bits + 1));
    }
    EXPECT_EQ(widened(sign | infinite), unit * infinity);
    EXPECT_EQ(bits_of<Half>(unit * infinity), sign | infinite);
    EXPECT_EQ(bits_of<Half>(unit * std::numeric_limits<float>::max()), sign | infinite);
    EXPECT_EQ(bits_of<Half>(unit * std::numeric_limits<float>::denorm_min()), sign);
    for (unsigned bits = infinite + 1; bits < 0x8000; ++bits)
      ASSERT_TRUE(std::isnan(widened(sign | bits)));
  }
  for (const unsigned bits : {0x7f80'0001U, 0x7fff'ffffU, 0xffff'ffffU})
    EXPECT_TRUE(std::isnan(float{Half{std::bit_cast<float>(bits)}})) << bits;
}

TEST(numbers, float16_widens_exactly_and_rounds_to_nearest_even) {
  check_conversions<float16>(10, 15);
}

TEST(numbers, bfloat16_widens_exactly_and_rounds_to_nearest_even) {
  check_conversions<bfloat16>(7, 127);
}

// -- The reference, which shares no code with the kernels ----------------------------------------

template <detail::integer T>
T expected(reducer_kind kind, T a, T b) {
  // `char` has a sign even where the processor gives it none.
  using compared = typename std::conditional_t<detail::one_of<T, char, wchar_t>,
                                               std::make_signed<T>, std::type_identity<T>>::type;
  const bool less = static_cast<compared>(a) < static_cast<compared>(b);
  const std::uint64_t x = static_cast<std::make_unsigned_t<T>>(a);
  const std::uint64_t y = static_cast<std::make_unsigned_t<T>>(b);
  // In the order of `reducer_kind`.
  const std::array<std::uint64_t, 13> results{0,     x + y, x * y,  less ? x : y, less ? y : x,
                                              0,     0,     x && y, x || y,       !x != !y,
                                              x & y, x | y, x ^ y};
  return static_cast<T>(results.at(static_cast<std::size_t>(kind)));
}

template <detail::one_of<bool, std::byte> T>
T expected(reducer_kind kind, T a, T b) {
  return static_cast<T>(expected(kind, static_cast<unsigned>(a), static_cast<unsigned>(b)));
}

template <detail::real_number T>
T expected(reducer_kind kind, T left, T right) {
  // A double has over twice the digits of a float, so rounding twice does no harm.
  const double a = left;
  const double b = right;
  double result = kind == reducer_kind::sum ? a + b : a * b;
  if (kind == reducer_kind::min || kind == reducer_kind::max) {
    const bool less = std::pair{a, !std::signbit(a)} < std::pair{b, !std::signbit(b)};
    result = std::isnan(a) || std::isnan(b)        ? not_a_number
             : less == (kind == reducer_kind::min) ? a
                                                   : b;
  }
  using carrier = std::conditional_t<sizeof(T) == 8, double, float>;
  return T{static_cast<carrier>(std::isnan(result) ? not_a_number : result)};
}

template <class T>
std::complex<T> expected(reducer_kind kind, std::complex<T> a, std::complex<T> b) {
  const auto plus = [](T x, T y) { return expected(reducer_kind::sum, x, y); };
  const auto times = [](T x, T y) { return expected(reducer_kind::product, x, y); };
  if (kind == reducer_kind::sum)
    return {plus(a.real(), b.real()), plus(a.imag(), b.imag())};
  return {plus(times(a.real(), b.real()), -times(a.imag(), b.imag())),
          plus(times(a.real(), b.imag()), times(a.imag(), b.real()))};
}

template <class T>
void expect_at(reducer_kind kind, std::byte* to, const std::byte* left, const std::byte* right) {
  const auto a = detail::load_element<T>(left);
  const auto b = detail::load_element<T>(right);
  if constexpr (detail::located_number<T>) {
    const auto badness = [kind](const T& each) {
      const long double value = each.value; // holds 64-bit integers exactly
      const long double cost = kind == reducer_kind::min_location ? value : -value;
      return std::tuple{!std::isnan(value), std::isnan(value) ? 0 : cost, each.index};
    };
    std::memcpy(to, badness(b) < badness(a) ? right : left, sizeof(T));
  } else {
    const T result = expected(kind, a, b);
    std::memcpy(to, &result, sizeof(T));
  }
}

// -- Every kernel against the reference ----------------------------------------------------------

/// Writes any bits, or a value at an edge, or one of middling size so that results need rounding.
template <class T>
void draw(std::mt19937_64& random, std::byte* to) {
  const auto put = [&to](auto value) { std::memcpy(to, &value, sizeof value); };
  std::generate_n(to, sizeof(T), [&] { return static_cast<std::byte>(random()); });
  const auto choice = random() % 3;
  if constexpr (std::is_same_v<T, bool>) {
    put(random() % 2 == 0);
  } else if constexpr (detail::complex_number<T>) {
    draw<typename T::value_type>(random, to);
    draw<typename T::value_type>(random, to + sizeof(T) / 2);
  } else if constexpr (detail::located_number<T>) {
    draw<decltype(T::value)>(random, to);
    to += offsetof(T, index);
    put(static_cast<int>(random() % 4) - 1);
  } else if constexpr (detail::real_number<T>) {
    const std::array edges{0.F, 1.F, infinity, not_a_number, 0x1p-24F, 0x1p-133F, 65504.F};
    const float sign = random() % 2 == 0 ? 1 : -1;
    if (choice == 0)
      put(T{std::copysign(edges[random() % edges.size()], sign)});
    else if (choice == 1)
      put(T{sign * static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(random()) *
            0x1p-60F});
  } else if (choice == 0) {
    const auto top = std::uint64_t{1} << (8 * sizeof(T) - 1);
    put(static_cast<T>(std::array<std::uint64_t, 6>{0, 0, 1, top, top - 1, ~0ULL}[random() % 6]));
  }
}

/// A type and a built-in reducer.
struct pairing {
  detail::reduction bound;
  std::size_t size;
  void (*draw)(std::mt19937_64&, std::byte*);
  void (*expect_at)(reducer_kind, std::byte*, const std::byte*, const std::byte*);
};

template <class T>
void add_pairings(std::vector<pairing>& all) {
  const auto add = [&](auto how) {
    if constexpr (reducer_for<decltype(how), T>)
      all.push_back({detail::bind<T>(how), sizeof(T), draw<T>, expect_at<T>});
  };
  add(sum), add(product), add(min), add(max), add(min_location), add(max_location);
  add(logical_and), add(logical_or), add(logical_xor);
  add(bitwise_and), add(bitwise_or), add(bitwise_xor);
}

template <class... Ts>
std::vector<pairing> pairings_of(std::tuple<Ts...>*) {
  std::vector<pairing> all;
  (add_pairings<Ts>(all), ...);
  return all;
}

/// The buffers end with their elements, so that a sanitizer sees any read beyond.
template <class Kernel>
testing::AssertionResult matches_reference(const pairing& pair, const Kernel& kernel,
                                           std::size_t count) {
  std::mt19937_64 random{count};
  const std::size_t size = count * pair.size;
  const auto kind = static_cast<reducer_kind>(pair.bound.reducer_code());
  enum { apart, left, right };
  std::array<std::size_t, 3> start{};
  std::array<bytes, 3> before;
  for (const int i : {apart, left, right}) {
    start[i] = 1 + random() % 64;
    before[i] = pattern(start[i] + size, i);
  }
  bytes wanted(size);
  for (std::size_t at = 0; at < size; at += pair.size) {
    std::byte* a = &before[left][start[left] + at];
    std::byte* b = &before[right][start[right] + at];
    pair.draw(random, a);
    pair.draw(random, b);
    pair.expect_at(kind, &wanted[at], a, b);
  }
  for (const int target : {apart, left, right}) {
    auto got = before;
    got[target].resize(got[target].size() + 64, std::byte{0x5a});
    auto after = got;
    std::ranges::copy(wanted, after[target].data() + start[target]);
    kernel(got[target].data() + start[target], got[left].data() + start[left],
           got[right].data() + start[right], size);
    for (const int i : {apart, left, right})
      if (!same(got[i], after[i]))
        return testing::AssertionFailure()
               << detail::reducer_name(pair.bound.reducer_code()) << " of " << count << " "
               << detail::type_name(pair.bound.type_code()) << " into buffer " << target;
  }
  return testing::AssertionSuccess();
}

std::set<const detail::kernel_set*> sets_of_this_cpu() {
  std::set<const detail::kernel_set*> sets;
  for (int level = 0; level <= static_cast<int>(detail::vector_level_of_this_cpu()); ++level)
    sets.insert(&detail::best_kernel_set(detail::vector_level{level}));
  return sets;
}

TEST(reduce, every_kernel_of_every_instruction_set_gives_the_bits_of_the_reference) {
  const auto all = pairings_of(static_cast<detail::known_types*>(nullptr));
  ASSERT_EQ(all.size(), 8U * 10 + 4 * 4 + 12 * 2 + 2 * 2 + 3 + 3);
  std::string tested;
  for (const auto* set : sets_of_this_cpu()) {
    tested += std::string{set->instruction_set} + " ";
    for (const pairing& each : all) {
      const auto kernel = set->kernels[each.bound.type_code()][each.bound.reducer_code()];
      for (const std::size_t count :
           {0, 1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 191, 2001})
        ASSERT_TRUE(matches_reference(each, kernel, count)) << set->instruction_set;
    }
  }
  RecordProperty("instruction_sets", tested);
  EXPECT_EQ(tested.find("AVX2") != std::string::npos,
            detail::vector_level_of_this_cpu() >= detail::vector_level::avx2);
}

TEST(reduce, binding_finds_the_kernel_also_for_other_names_of_integers) {
  using others = std::tuple<char, wchar_t, char8_t, char16_t, char32_t, long long,
                            unsigned long long, located<long long>>;
  for (const auto& all : {pairings_of(static_cast<detail::known_types*>(nullptr)),
                          pairings_of(static_cast<others*>(nullptr))}) {
    for (const pairing& each : all) {
      EXPECT_TRUE(matches_reference(each, each.bound, 131));
      EXPECT_EQ(each.bound.element_size(), each.size);
      EXPECT_TRUE(each.bound.commutative() && !each.bound.is_users());
    }
  }
}

// -- The promises, spelt out ---------------------------------------------------------------------

/// Whether `a` and `b` give the bits of `wanted` in either order, in vectors and in a tail.
template <class T>
bool gives(auto how, T a, T b, T wanted) {
  const std::vector<T> left(67, a), right(67, b), all_wanted(67, wanted);
  const auto x = std::as_bytes(std::span{left});
  const auto y = std::as_bytes(std::span{right});
  bytes one_way(x.size()), other_way(x.size());
  detail::bind<T>(how)(one_way.data(), x.data(), y.data(), x.size());
  detail::bind<T>(how)(other_way.data(), y.data(), x.data(), x.size());
  return same(one_way, other_way) && same(one_way, std::as_bytes(std::span{all_wanted}));
}

TEST(reduce, integers_wrap_round) {
  EXPECT_TRUE(gives<std::int32_t>(sum, INT32_MAX, 1, INT32_MIN));
  EXPECT_TRUE(gives<std::uint16_t>(product, 0xffff, 0xffff, 1));
}

TEST(reduce, minus_zero_is_less_than_zero) {
  EXPECT_TRUE(gives(min, 0.F, -0.F, -0.F));
  EXPECT_TRUE(gives(max, 0.F, -0.F, 0.F));
}

TEST(reduce, every_nan_comes_out_as_the_same_one) {
  const auto odd = std::bit_cast<float>(0xff80'1234);
  const auto plain = std::bit_cast<float>(0x7fc0'0000);
  EXPECT_TRUE(gives(min, odd, -infinity, plain));
  EXPECT_TRUE(gives(max, odd, infinity, plain));
  EXPECT_TRUE(gives(sum, infinity, -infinity, plain));
  EXPECT_TRUE(gives(product, odd, 2.F, plain));
}

TEST(reduce, a_complex_product_is_not_fused) {
  // The square is 1 + 2^-11 + 2^-24, and a fused subtraction would keep the last term.
  constexpr float x = 1 + 0x1p-12F;
  EXPECT_TRUE(gives<std::complex<float>>(product, {x, x}, {x, x}, {0, 2 + 0x1p-10F}));
}

TEST(reduce, a_tie_goes_to_the_lower_index_and_a_nan_beats_every_number) {
  using entry = located<float>;
  EXPECT_TRUE(gives<entry>(min_location, {1, 7}, {2, 3}, {1, 7}));
  EXPECT_TRUE(gives<entry>(max_location, {2, 7}, {2, 3}, {2, 3}));
  EXPECT_TRUE(gives<entry>(min_location, {-0.F, 7}, {0.F, 3}, {0.F, 3}));
  EXPECT_TRUE(gives<entry>(max_location, {not_a_number, 7}, {infinity, 3}, {not_a_number, 7}));
  EXPECT_TRUE(gives<entry>(min_location, {not_a_number, 7}, {not_a_number, 3}, {not_a_number, 3}));
}

TEST(reduce, order_matters_for_floating_point_alone) {
  for (const pairing& each : pairings_of(static_cast<detail::known_types*>(nullptr))) {
    const auto name = detail::type_name(each.bound.type_code());
    EXPECT_EQ(each.bound.order_matters(),
              name.find("float") != name.npos || name.find("double") != name.npos)
        << name;
  }
}

TEST(reduce, codes_have_names) {
  EXPECT_EQ(detail::type_name(type_code_of<const long long>()), "int64");
  EXPECT_EQ(detail::type_name(type_code_of<char>()), "int8");
  EXPECT_EQ(detail::type_name(type_code_of<located<char16_t>>()), "located<uint16>");
  EXPECT_EQ(detail::type_name(type_code_of<std::complex<double>>()), "complex<double>");
  EXPECT_EQ(detail::type_name(type_code_of<std::byte>()), "byte");
  EXPECT_EQ(detail::type_name(type_code_of<affine>()), "a user's type");
  EXPECT_EQ(detail::type_name(type_code_of<int[3]>()), "a user's type");
  EXPECT_EQ(detail::type_name(detail::other_type_code + 1), "an unknown type");
  EXPECT_EQ(detail::reducer_name(detail::bind<int>(bitwise_xor).reducer_code()), "bitwise_xor");
  EXPECT_EQ(detail::reducer_name(detail::reduction{}.reducer_code()), "no reducer");
  EXPECT_EQ(detail::reducer_name(15), "an unknown reducer");
}

// -- Users' reducers -----------------------------------------------------------------------------

TEST(users_reducer, gets_aligned_operands_in_rank_order) {
  const auto compose = [](const affine& first, const affine& second) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&first) % alignof(affine), 0U);
    return affine{first.scale * second.scale, first.shift * second.scale + second.shift};
  };
  const auto bound = detail::bind<affine>(make_reducer<affine>(compose, in_rank_order));
  const pairing pair{
      bound, sizeof(affine),
      [](std::mt19937_64& random, std::byte* to) {
        const affine drawn{static_cast<int>(random() % 99), static_cast<int>(random() % 99)};
        std::memcpy(to, &drawn, sizeof drawn);
      },
      [](reducer_kind, std::byte* to, const std::byte* left, const std::byte* right) {
        const auto a = detail::load_element<affine>(left);
        const auto b = detail::load_element<affine>(right);
        const affine both{a.scale * b.scale, a.shift * b.scale + b.shift};
        std::memcpy(to, &both, sizeof both);
      }};
  for (const std::size_t count : {0, 1, 2, 37})
    EXPECT_TRUE(matches_reference(pair, bound, count));
  EXPECT_EQ(bound.element_size(), sizeof(affine));
  EXPECT_TRUE(bound.is_users() && bound.order_matters() && !bound.commutative());
}

TEST(users_reducer, lives_as_long_as_any_copy) {
  auto bonus = std::make_shared<int>(100);
  const std::weak_ptr watch = bonus;
  detail::reduction copy;
  {
    // The function can only be moved.
    auto add = [kept = std::move(bonus), one = std::make_unique<int>(1)](int a, int b) {
      return a + b + *kept + *one;
    };
    const auto bound = detail::bind<int>(make_reducer<int>(std::move(add), commutative));
    copy = bound;
  }
  int value = 5;
  auto* memory = reinterpret_cast<std::byte*>(&value);
  copy(memory, memory, memory, sizeof value);
  EXPECT_EQ(value, 111);
  EXPECT_TRUE(copy.commutative());
  EXPECT_EQ(copy.type_code(), type_code_of<int>());
  copy = {};
  EXPECT_TRUE(watch.expired());
}

TEST(users_reducer, an_untyped_one_gets_whole_runs) {
  int calls = 0;
  const auto keep_left = [&](std::byte* to, const std::byte* left, const std::byte*,
                             std::size_t size) {
    ++calls;
    std::memmove(to, left, size);
  };
  const auto bound = detail::bind<std::byte>(make_reducer(7, keep_left, in_rank_order));
  const bytes left = pattern(70, 1);
  bytes right = pattern(70, 2);
  bound(right.data(), left.data(), right.data(), 70);
  EXPECT_TRUE(same(right, left));
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(bound.element_size(), 7U);

  const auto empty = detail::bind<std::byte>(make_reducer(0, keep_left, commutative));
  EXPECT_EQ(empty.element_size(), 1U);
  EXPECT_NE(empty.reducer_code(), bound.reducer_code());
}

} // namespace
} // namespace tutti::test
