#include "algorithms.hpp"

#include <bit>

namespace tutti::detail {

// Counted from the root, a rank hears from the one without its lowest bit, and passes the data on
// to those with one lower bit more. Cost: ceil(log2 P) steps of n bytes each.
schedule broadcast_by_binomial_tree(const problem& given) {
  const auto at = [&](int position) { return rank{(position + given.root) % given.ranks}; };
  const int self = (given.self - given.root + given.ranks) % given.ranks;
  const int span =
      self == 0 ? static_cast<int>(std::bit_ceil<unsigned>(given.ranks)) : self & -self;
  schedule made;
  std::optional<schedule::task_id> received;
  if (self != 0)
    received = made.receive(at(self - span), {}, given.size);
  for (int distance = span / 2; distance > 0; distance /= 2)
    if (self + distance < given.ranks)
      made.send(at(self + distance), {}, given.size, {received});
  return made;
}

} // namespace tutti::detail
