#include "algorithms.hpp"

namespace tutti::detail {

// The data is cut into one share for each rank. Each share goes round the ring once to be reduced,
// and once more to be handed out; as one rank finishes it, all get the same bits.
// Cost: 2 (P - 1) steps of n / P bytes each.
schedule allreduce_by_ring(const problem& given) {
  using enum schedule::area;
  const int ranks = given.ranks;
  const rank next = (given.self + 1) % ranks;
  const rank previous = (given.self + ranks - 1) % ranks;
  const std::uint64_t elements = given.size / given.element_size;

  struct share {
    std::uint64_t offset;
    std::uint64_t size;
  };
  const auto share_behind = [&](int steps) {
    const std::uint64_t index = (given.self - steps + 2 * ranks) % ranks;
    const auto begin = elements * index / ranks * given.element_size;
    return share{begin, elements * (index + 1) / ranks * given.element_size - begin};
  };

  schedule made;
  const auto theirs = made.reserve_scratch((elements / ranks + 1) * given.element_size);
  std::optional<schedule::task_id> sent;
  std::optional<schedule::task_id> ready;
  for (int step = 0; step < 2 * (ranks - 1); ++step) {
    const auto out = share_behind(step);
    const auto in = share_behind(step + 1);
    const auto sent_before = sent;
    sent = made.send(next, {step == 0 ? input : output, out.offset}, out.size, {sent, ready});
    if (step < ranks - 1) {
      const auto received = made.receive(previous, theirs, in.size, {ready});
      ready = made.reduce({output, in.offset}, theirs, {input, in.offset}, in.size, {received});
    } else {
      // This overwrites a share that an earlier step sent.
      ready = made.receive(previous, {output, in.offset}, in.size, {ready, sent_before});
    }
  }
  return made;
}

} // namespace tutti::detail
