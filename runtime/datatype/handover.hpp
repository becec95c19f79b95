#pragma once

#include "runtime/datatype/copy.hpp"

#include <cstdint>

namespace tutti::detail {

/// Copies into shared memory that another process reads next.
///
/// Between cores that share a cache, plain stores are best. Between others, each line would have to
/// be taken from the reader and then go back, and streaming stores through main memory are three
/// times as fast. Schedulers and hypervisors move processes, so it times both now and then.
class handover {
public:
  /// Below this, a trial cannot tell the two ways apart.
  static constexpr std::size_t least_size = 2 << 10;

  void copy(std::byte* to, const std::byte* from, std::size_t size) {
    if (size < least_size)
      copy_bytes(to, from, size);
    else
      copy_much(to, from, size);
  }

  /// Whether the next copy gains if its lines are ours already. A trial would be misled.
  bool welcomes_owned_lines(std::size_t size) const {
    return size < least_size || (!streaming_ && until_trial_ != 1);
  }

private:
  static constexpr std::uint8_t copies_between_trials = 64;

  void copy_much(std::byte* to, const std::byte* from, std::size_t size);
  void try_both(std::byte* to, const std::byte* from, std::size_t size);

  /// The first pass over fresh memory is all page faults, so the first trial waits too.
  std::uint8_t until_trial_ = copies_between_trials;
  bool streaming_ = false;
};

} // namespace tutti::detail
