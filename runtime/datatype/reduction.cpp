#include "runtime/datatype/reduce.hpp"

namespace tutti::detail {

namespace {

struct type_facts {
  std::uint8_t size;
  bool floating_point;
};

template <class T>
constexpr bool is_floating_point = real_number<T> || complex_number<T>;

template <class T>
constexpr bool is_floating_point<located<T>> = real_number<T>;

constexpr auto facts = []<class... Known>(std::tuple<Known...>*) {
  return std::array{type_facts{sizeof(Known), is_floating_point<Known>}...};
}(static_cast<known_types*>(nullptr));

const kernel_set& chosen_set() {
  static const kernel_set& chosen = best_kernel_set();
  return chosen;
}

} // namespace

reduction::reduction(reducer_kind kind, std::uint8_t type_code)
    : kernel_(chosen_set().kernels[type_code][static_cast<std::size_t>(kind)]),
      element_size_(facts[type_code].size), kind_(kind), type_code_(type_code),
      order_matters_(facts[type_code].floating_point) {}

} // namespace tutti::detail
