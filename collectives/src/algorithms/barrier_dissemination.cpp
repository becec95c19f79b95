#include "algorithms.hpp"

namespace tutti::detail {

// In round k each rank signals the one 2^k after it. Cost: ceil(log2 P) steps, no bytes.
schedule barrier_by_dissemination(const problem& given) {
  schedule made;
  std::optional<schedule::task_id> heard;
  std::optional<schedule::task_id> told;
  for (int distance = 1; distance < given.ranks; distance *= 2) {
    told = made.send((given.self + distance) % given.ranks, {}, 0, {heard, told});
    heard = made.receive((given.self - distance + given.ranks) % given.ranks, {}, 0);
  }
  return made;
}

} // namespace tutti::detail
