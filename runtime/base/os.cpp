#include "runtime/base/os.hpp"

#include "runtime/base/failure.hpp"

#include <fmt/core.h>

#include <fstream>
#include <memory>
#include <system_error>

#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

std::string resource_limit(int resource, const char* option, rlim_t unit = 1) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return fmt::format("`ulimit {}` is {}", option,
                     limit.rlim_cur == RLIM_INFINITY ? "unlimited"
                                                     : std::to_string(limit.rlim_cur / unit));
}

std::string scarce_resource(int number) {
  switch (number) {
  case EMFILE:
    return "out of descriptors; " + resource_limit(RLIMIT_NOFILE, "-n");
  case ENFILE:
    return "the host is out of descriptors; see fs.file-max";
  case ETOOMANYREFS:
    return "too many of this user's descriptors are in transit; " +
           resource_limit(RLIMIT_NOFILE, "-n");
  case ENOMEM:
    return "out of memory; see `ulimit -v`, the cgroup's limit and vm.max_map_count";
  case ENOBUFS:
    return "the kernel is out of memory for sockets";
  case ENOSPC:
    return "out of storage, or of epoll watches; see fs.epoll.max_user_watches";
  default:
    return "over the file size limit; " + resource_limit(RLIMIT_FSIZE, "-f", 1024);
  }
}

} // namespace

std::string errno_text(int number) {
  return std::system_category().message(number);
}

bool is_shortage(int number) {
  return number == EMFILE || number == ENFILE || number == ENOMEM || number == ENOBUFS ||
         number == ENOSPC || number == EFBIG || number == ETOOMANYREFS;
}

tl::unexpected<error> os_failure(const char* operation, int number) {
  if (!is_shortage(number))
    return failure(errc::system_error, operation, errno_text(number));
  return failure(errc::out_of_resources, operation,
                 fmt::format("{} ({})", errno_text(number), scarce_resource(number)));
}

tl::unexpected<error> thread_failure(const char* operation, int number) {
  if (number != EAGAIN)
    return os_failure(operation, number);
  return failure(errc::out_of_resources, operation,
                 fmt::format("out of threads, or of memory for their stacks; {}, and see the "
                             "cgroup's pids.max and `ulimit -v`",
                             resource_limit(RLIMIT_NPROC, "-u")));
}

void release_shared_pages(std::span<std::byte> mapped) {
  void* start = mapped.data();
  std::size_t size = mapped.size();
  if (std::align(page_size(), page_size(), start, size) != nullptr)
    ::madvise(start, size - size % page_size(), MADV_REMOVE);
}

void populate_pages(std::span<std::byte> mapped) {
  const std::size_t before = reinterpret_cast<std::uintptr_t>(mapped.data()) % page_size();
  ::madvise(mapped.data() - before, before + mapped.size(), MADV_POPULATE_WRITE);
}

std::size_t page_size() {
  return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

std::string random_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t filled = 0; filled < count;) {
    const auto got = ::getrandom(bytes.data() + filled, count - filled, 0);
    TUTTI_ASSERT(got > 0 || errno == EINTR);
    filled += got > 0 ? got : 0;
  }
  return bytes;
}

std::uint64_t random_number() {
  std::uint64_t number = 0;
  random_bytes(sizeof number).copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

std::string host_name() {
  utsname names{};
  ::uname(&names);
  return names.nodename;
}

std::string kernel_identity() {
  std::string id;
  return std::ifstream{"/proc/sys/kernel/random/boot_id"} >> id ? id : host_name();
}

std::string network_identity() {
  struct stat space{};
  ::stat("/proc/thread-self/ns/net", &space);
  return std::to_string(space.st_ino);
}

} // namespace tutti::detail
