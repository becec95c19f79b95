#include "runtime/base/descriptor_room.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <mutex>

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

// Its connection, one that replaces or crosses it, a further rail, and the watch on its process.
constexpr rlim_t descriptors_per_peer = 4;

/// The program's own soft limit, or 0 while that has not been raised.
std::atomic<int> first_added = 0;

int moved_to(int least, int fd) {
  const int moved = ::fcntl(fd, F_DUPFD_CLOEXEC, least);
  if (moved >= 0)
    ::close(fd);
  return moved;
}

} // namespace

void make_room_for_peers(std::size_t peers) {
  static std::mutex changing;
  const std::lock_guard lock{changing};
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0)
    return;
  const rlim_t own = first_added != 0 ? first_added.load() : limit.rlim_cur;
  const rlim_t needed = peers * descriptors_per_peer;
  const rlim_t wanted = std::min(own + needed, limit.rlim_max);
  if (needed <= own / 2 || wanted <= limit.rlim_cur)
    return;
  limit.rlim_cur = wanted;
  if (::setrlimit(RLIMIT_NOFILE, &limit) == 0)
    first_added = static_cast<int>(own);
}

int move_out_of_the_way(int fd) {
  if (const int least = first_added; fd >= 0 && fd < least)
    if (const int moved = moved_to(least, fd); moved >= 0)
      return moved;
  if (fd < 0 || fd > STDERR_FILENO)
    return fd;
  const int moved = moved_to(STDERR_FILENO + 1, fd);
  if (moved < 0) {
    ::close(fd);
    errno = EMFILE;
  }
  return moved;
}

} // namespace tutti::detail
