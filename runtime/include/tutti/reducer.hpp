#pragma once

// How a collective combines the ranks' elements.
//
// A built-in reducer gives the same bits on every processor, in the default floating-point mode.
// So integers wrap round, `char` counts as signed, nothing is fused, and a NaN that `sum`,
// `product`, `min` or `max` yields is the positive quiet one without a payload. `float16` and
// `bfloat16` are combined as `float` and rounded each time.

#include <tutti/numbers.hpp>

#include <array>
#include <concepts>
#include <cstring>
#include <memory>
#include <utility>

namespace tutti {

namespace detail {

enum class reducer_kind : std::uint8_t {
  none,
  sum,
  product,
  min,
  max,
  min_location,
  max_location,
  logical_and,
  logical_or,
  logical_xor,
  bitwise_and,
  bitwise_or,
  bitwise_xor,
  users_commutative,
  users_in_rank_order,
};

template <reducer_kind Kind>
struct built_in {
  static constexpr reducer_kind kind = Kind;
};

/// Whether the built-in reducer `kind` makes sense for `T`.
template <class T>
constexpr bool applies_to(reducer_kind kind) {
  using enum reducer_kind;
  if (kind == sum || kind == product)
    return ordered_number<T> || complex_number<T>;
  if (kind == min || kind == max)
    return ordered_number<T>;
  if (kind == min_location || kind == max_location)
    return located_number<T>;
  if (kind == logical_and || kind == logical_or || kind == logical_xor)
    return integer<T> || std::is_same_v<T, bool>;
  if (kind == bitwise_and || kind == bitwise_or || kind == bitwise_xor)
    return integer<T> || std::is_same_v<T, std::byte>;
  return false;
}

using reduce_kernel = void (*)(std::byte* to, const std::byte* left, const std::byte* right,
                               std::size_t bytes);

/// A user's function, over runs of elements.
struct users_kernel {
  virtual ~users_kernel() = default;
  virtual void run(std::byte* to, const std::byte* left, const std::byte* right,
                   std::size_t bytes) const noexcept = 0;

  /// If not null, the function runs only inside a wait or a test, on a thread for which this holds.
  bool (*thread_filter)() = nullptr;
};

template <class Function>
struct users_kernel_of final : users_kernel {
  explicit users_kernel_of(Function&& moved) : function(std::move(moved)) {
    if constexpr (requires { thread_filter = function.tutti_thread_filter; })
      thread_filter = function.tutti_thread_filter;
  }

  void run(std::byte* to, const std::byte* left, const std::byte* right,
           std::size_t bytes) const noexcept override {
    function(to, left, right, bytes);
  }

  Function function;
};

/// Reads a `T`, which need have no default constructor, from any address.
template <class T>
T load_element(const std::byte* from) {
  std::array<std::byte, sizeof(T)> bytes;
  std::memcpy(bytes.data(), from, sizeof(T));
  return std::bit_cast<T>(bytes);
}

/// A reducer bound to an element type. Any thread may copy and call it.
class reduction {
public:
  /// Stands for no reducer, and must not be called.
  reduction() = default;

  /// A built-in reducer that applies to that type.
  reduction(reducer_kind kind, std::uint8_t type_code);

  reduction(reducer_kind kind, std::uint8_t type_code, std::size_t element_size,
            std::shared_ptr<const users_kernel> function)
      : users_(std::move(function)), element_size_(element_size), kind_(kind),
        type_code_(type_code), order_matters_(true) {}

  /// Combines whole elements; `left` holds the lower ranks'. `to` may be `left` or `right`, but
  /// overlaps neither in part. None need be aligned.
  void operator()(std::byte* to, const std::byte* left, const std::byte* right,
                  std::size_t bytes) const {
    if (!is_users()) [[likely]]
      kernel_(to, left, right, bytes);
    else
      users_->run(to, left, right, bytes);
  }

  std::size_t element_size() const { return element_size_; }
  bool commutative() const { return kind_ != reducer_kind::users_in_rank_order; }
  bool is_users() const { return users_ != nullptr; }

  /// The function of a user's reducer. Requires `is_users()`.
  const users_kernel& users_function() const { return *users_; }

  /// Whether another order or grouping of the ranks might give other bits.
  bool order_matters() const { return order_matters_; }

  /// Numbers below 32 and below 16 that are the same on every rank.
  std::uint8_t type_code() const { return type_code_; }
  std::uint8_t reducer_code() const { return static_cast<std::uint8_t>(kind_); }

private:
  reduce_kernel kernel_ = nullptr;
  std::shared_ptr<const users_kernel> users_;
  std::size_t element_size_ = 1;
  reducer_kind kind_ = reducer_kind::none;
  std::uint8_t type_code_ = type_code_of<std::byte>();
  bool order_matters_ = false;
};

} // namespace detail

/// Adds integers, real numbers or complex numbers.
inline constexpr detail::built_in<detail::reducer_kind::sum> sum;
/// Multiplies integers, real numbers or complex numbers. A complex product is (ac - bd) + (ad +
/// bc)i as written, also where an infinity makes that NaN.
inline constexpr detail::built_in<detail::reducer_kind::product> product;

/// The least integer or real number. A NaN on any rank makes the result NaN, and -0 is less than
/// +0.
inline constexpr detail::built_in<detail::reducer_kind::min> min;
/// The greatest integer or real number. NaNs and zeros count as for `min`.
inline constexpr detail::built_in<detail::reducer_kind::max> max;

/// The `located` integer or real number with the least value, unchanged. A NaN beats every number.
/// Of equal values, two zeros or two NaNs, the lower index wins.
inline constexpr detail::built_in<detail::reducer_kind::min_location> min_location;
/// The `located` element with the greatest value. NaNs and ties count as for `min_location`.
inline constexpr detail::built_in<detail::reducer_kind::max_location> max_location;

/// Whether all elements are true, for `bool` and integers. All but 0 is true, and two elements
/// combine to 0 or 1.
inline constexpr detail::built_in<detail::reducer_kind::logical_and> logical_and;
/// Whether any element is true. Types and results are as for `logical_and`.
inline constexpr detail::built_in<detail::reducer_kind::logical_or> logical_or;
/// Whether an odd number of elements is true. Types and results are as for `logical_and`.
inline constexpr detail::built_in<detail::reducer_kind::logical_xor> logical_xor;

/// The bits that are set in all elements, for `std::byte` and integers.
inline constexpr detail::built_in<detail::reducer_kind::bitwise_and> bitwise_and;
/// The bits that are set in any element, for `std::byte` and integers.
inline constexpr detail::built_in<detail::reducer_kind::bitwise_or> bitwise_or;
/// The bits that are set in an odd number of elements, for `std::byte` and integers.
inline constexpr detail::built_in<detail::reducer_kind::bitwise_xor> bitwise_xor;

/// Whether a user's function may get its operands swapped. It must be associative either way.
enum class operand_order : std::uint8_t { commutative, in_rank_order };

/// Tells `make_reducer` that the operands may be swapped, which allows more algorithms.
inline constexpr operand_order commutative = operand_order::commutative;
/// Tells `make_reducer` that the left operand must always come from the lower ranks.
inline constexpr operand_order in_rank_order = operand_order::in_rank_order;

/// A user's reducer for elements of type `T`, or of any type if that is `void`. Made by
/// `make_reducer`. Its copies, and the calls that it is given to, share the function and keep it
/// alive. The function runs on any thread, perhaps on several at once, and must not throw.
template <class T>
struct reducer {
  /// Combines whole elements in this process, at any alignment. `to` may be `left` or `right`.
  void operator()(std::byte* to, const std::byte* left, const std::byte* right,
                  std::size_t bytes) const {
    bound(to, left, right, bytes);
  }

  /// The function and its element type, for Tutti's own use.
  detail::reduction bound;
};

namespace detail {

template <class Function>
reduction users_reduction(Function over_runs, std::uint8_t type_code, std::size_t element_size,
                          operand_order order) {
  using enum reducer_kind;
  return {order == commutative ? users_commutative : users_in_rank_order, type_code, element_size,
          std::make_shared<users_kernel_of<Function>>(std::move(over_runs))};
}

template <class Reducer, class T>
inline constexpr bool reduces = one_of<Reducer, reducer<T>, reducer<void>>;

template <reducer_kind Kind, class T>
inline constexpr bool reduces<built_in<Kind>, T> = applies_to<T>(Kind);

template <class Reducer, class T>
concept reducer_for =
    std::is_trivially_copyable_v<T> && reduces<std::remove_cvref_t<Reducer>, std::remove_cv_t<T>>;

template <class T, reducer_for<T> Reducer>
reduction bind(const Reducer& how) {
  if constexpr (requires { Reducer::kind; })
    return {Reducer::kind, type_code_of<T>()};
  else
    return how.bound;
}

} // namespace detail

/// A reducer from `T function(const T& left, const T& right)`.
template <class T, class Function>
  requires std::is_trivially_copyable_v<T> &&
           std::is_invocable_r_v<T, const Function&, const T&, const T&>
reducer<T> make_reducer(Function function, operand_order order) {
  auto over_runs = [function = std::move(function)](std::byte* to, const std::byte* left,
                                                    const std::byte* right, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
      const T a = detail::load_element<T>(left + at);
      const T b = detail::load_element<T>(right + at);
      const T result = function(a, b);
      std::memcpy(to + at, std::addressof(result), sizeof(T));
    }
  };
  return {
      detail::users_reduction(std::move(over_runs), detail::type_code_of<T>(), sizeof(T), order)};
}

/// The built-in reducer `how` for elements of type `T` that are passed as plain bytes.
template <class T, detail::reducer_kind Kind>
  requires detail::reducer_for<detail::built_in<Kind>, T>
reducer<void> make_reducer(detail::built_in<Kind> how) {
  return {detail::bind<T>(how)};
}

/// A reducer for elements whose size is known only at run time, from
/// `void function(std::byte* to, const std::byte* left, const std::byte* right, size_t bytes)`.
/// That gets whole elements at any alignment, and `to` may be `left` or `right`. A size of 0 counts
/// as 1.
template <class Function>
  requires std::invocable<const Function&, std::byte*, const std::byte*, const std::byte*,
                          std::size_t>
reducer<void> make_reducer(std::size_t element_size, Function function, operand_order order) {
  return {detail::users_reduction(std::move(function), detail::other_type_code,
                                  element_size > 0 ? element_size : 1, order)};
}

} // namespace tutti
