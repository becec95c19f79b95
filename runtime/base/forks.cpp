#include "runtime/base/forks.hpp"

#include "runtime/base/descriptor_room.hpp"
#include "runtime/base/os.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

using file_identity = std::pair<dev_t, ino_t>;

std::optional<file_identity> file_behind(int fd) {
  struct stat file{};
  if (::fstat(fd, &file) != 0)
    return std::nullopt;
  return file_identity{file.st_dev, file.st_ino};
}

/// What a forked child has to get rid of.
struct fork_registry {
  /// Never destroyed, since descriptors are closed while the process exits.
  static fork_registry& of_process() {
    static auto& only = *new fork_registry;
    return only;
  }

  void clean_child() {
    ++generation;
    for (std::size_t fd = 0; fd < owned.size(); ++fd)
      if (owned[fd])
        ::close(static_cast<int>(fd));
    owned.clear();
    for (const auto& [fd, file] : borrowed)
      if (file_behind(fd) == file)
        ::close(fd);
    while (!handlers.empty())
      take_front(handlers)();
  }

  /// Held across a fork, so that the child finds the other members consistent.
  std::mutex mutex;
  std::atomic<unsigned> generation{0};
  /// Whether a `unique_fd` owns the descriptor, by its number.
  std::vector<bool> owned;
  std::map<int, file_identity> borrowed;
  linked_list<fork_handler> handlers;
};

} // namespace

unique_fd::unique_fd(int fd) : fd_(move_out_of_the_way(fd)) {
  if (fd_ < 0)
    return;
  auto& registry = fork_registry::of_process();
  const std::lock_guard lock{registry.mutex};
  const auto index = static_cast<std::size_t>(fd_);
  if (index >= registry.owned.size())
    registry.owned.resize(index + 1);
  registry.owned[index] = true;
  generation_ = registry.generation;
}

unique_fd::~unique_fd() {
  // In a forked child, the number may by now stand for a file of the program's.
  if (fd_ < 0 || generation_ != fork_generation())
    return;
  auto& registry = fork_registry::of_process();
  const std::lock_guard lock{registry.mutex};
  registry.owned[static_cast<std::size_t>(fd_)] = false;
  ::close(fd_);
}

void close_descriptors_in_forks() {
  [[maybe_unused]] static const int installed =
      ::pthread_atfork([] { fork_registry::of_process().mutex.lock(); },
                       [] { fork_registry::of_process().mutex.unlock(); },
                       [] {
                         auto& registry = fork_registry::of_process();
                         registry.clean_child();
                         registry.mutex.unlock();
                       });
}

void close_in_forks(int borrowed) {
  const auto file = borrowed > STDERR_FILENO ? file_behind(borrowed) : std::nullopt;
  if (!file)
    return;
  auto& registry = fork_registry::of_process();
  const std::lock_guard lock{registry.mutex};
  registry.borrowed[borrowed] = *file;
}

unsigned fork_generation() {
  return fork_registry::of_process().generation.load(std::memory_order_relaxed);
}

fork_handler::fork_handler(std::function<void()> in_child) : in_child_(std::move(in_child)) {
  auto& registry = fork_registry::of_process();
  const std::lock_guard lock{registry.mutex};
  registry.handlers.push_back(*this);
}

fork_handler::~fork_handler() {
  const std::lock_guard lock{fork_registry::of_process().mutex};
  unlink();
}

} // namespace tutti::detail
