#include "os.hpp"

#include "failure.hpp"

#include <fstream>
#include <system_error>

#include <sys/random.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

namespace tutti::detail {

unique_fd::~unique_fd() {
  if (fd_ >= 0)
    ::close(fd_);
}

std::string errno_text(int number) {
  return std::system_category().message(number);
}

bool is_shortage(int number) {
  return number == EMFILE || number == ENFILE || number == ENOMEM || number == ENOBUFS ||
         number == ENOSPC || number == EFBIG || number == ETOOMANYREFS;
}

tl::unexpected<error> os_failure(const char* operation, int number) {
  return failure(errc::system_error, operation, errno_text(number));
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
