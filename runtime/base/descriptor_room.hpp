#pragma once

// Which numbers the library's descriptors take. The low ones are the program's: it may write to a
// standard stream that it has closed, and `select` cannot watch the high ones.

#include <cstddef>

namespace tutti::detail {

/// If so many peers might take more than half of the soft limit on descriptors, raises that limit
/// as far as they need and the hard limit allows.
void make_room_for_peers(std::size_t peers);

/// Returns `fd`, or closes it and returns a copy with a number that the program does not want: no
/// standard stream's, and if possible one that `make_room_for_peers` has added. On failure it
/// returns -1, and sets `errno`.
int move_out_of_the_way(int fd);

} // namespace tutti::detail
