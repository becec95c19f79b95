#include "algorithms.hpp"

#include <bit>

namespace tutti::detail {

// Pairs of ranks swap all that they have, at doubling distances. Ranks beyond a power of two first
// hand their data to a neighbour, and get the result back. The lower rank's data is always the left
// operand, so both of a pair compute the same bits.
// Cost: floor(log2 P) steps of n bytes each, and two more unless P is a power of two.
schedule allreduce_by_recursive_doubling(const problem& given) {
  constexpr schedule::place input{schedule::area::input};
  constexpr schedule::place output{schedule::area::output};
  const int self = given.self;
  const int players = static_cast<int>(std::bit_floor<unsigned>(given.ranks));
  const int extra = given.ranks - players;
  const bool paired = self < 2 * extra;

  schedule made;
  if (given.ranks == 1) {
    made.copy(output, input, given.size);
    return made;
  }
  if (paired && self % 2 == 0) {
    made.receive(self + 1, output, given.size, {made.send(self + 1, input, given.size)});
    return made;
  }

  schedule::place ours = input;
  std::optional<schedule::task_id> ready;
  const auto combine_with = [&](int peer, std::optional<schedule::task_id> sent) {
    const auto theirs = made.reserve_scratch(given.size);
    const auto received = made.receive(peer, theirs, given.size);
    ready = made.reduce(output, peer < self ? theirs : ours, peer < self ? ours : theirs,
                        given.size, {ready, sent, received});
    ours = output;
  };
  if (paired)
    combine_with(self - 1, std::nullopt);
  const int seat = paired ? self / 2 : self - extra;
  for (int distance = 1; distance < players; distance *= 2) {
    const int other = seat ^ distance;
    const int peer = other < extra ? 2 * other + 1 : other + extra;
    combine_with(peer, made.send(peer, ours, given.size, {ready}));
  }
  if (paired)
    made.send(self - 1, output, given.size, {ready});
  return made;
}

} // namespace tutti::detail
