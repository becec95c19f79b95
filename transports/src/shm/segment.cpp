#include "shm/segment.hpp"

#include "failure.hpp"
#include "handshake.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail::shm {

namespace {

constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
constexpr const char* attach = "attach shared memory";

/// One byte with room for one descriptor.
struct parcel {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
};

result<mapped_segment> map(int file) {
  void* memory = ::mmap(nullptr, sizeof(segment), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED)
    return os_failure("map shared memory");
  return mapped_segment{static_cast<segment*>(memory)};
}

} // namespace

void unmapper::operator()(segment* mapped) const {
  ::munmap(mapped, sizeof(segment));
}

result<unique_fd> create_segment_file() {
  unique_fd file{::memfd_create("tutti", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || ::ftruncate(file.get(), sizeof(segment)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, seals) != 0)
    return os_failure("create shared memory");
  return file;
}

result<mapped_segment> offer_segment(int socket) {
  const auto file = create_segment_file();
  if (!file)
    return tl::unexpected{file.error()};
  const int fd = file->get();
  auto mapped = map(fd);
  if (!mapped)
    return mapped;
  (*mapped)->version = protocol_version;
  parcel out;
  cmsghdr* rights = CMSG_FIRSTHDR(&out.message);
  rights->cmsg_len = CMSG_LEN(sizeof fd);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (::sendmsg(socket, &out.message, MSG_NOSIGNAL) != 1)
    return os_failure("pass shared memory");
  return mapped;
}

result<mapped_segment> take_segment(int socket) {
  parcel in;
  const auto got = ::recvmsg(socket, &in.message, MSG_CMSG_CLOEXEC);
  if (got < 0)
    return errno == EAGAIN ? result<mapped_segment>{} : os_failure(attach);
  const cmsghdr* rights = CMSG_FIRSTHDR(&in.message);
  if (got == 0 || rights == nullptr || rights->cmsg_type != SCM_RIGHTS ||
      rights->cmsg_len != CMSG_LEN(sizeof(int)))
    return failure(errc::protocol_error, attach, "none was passed");
  int fd = -1;
  std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  const unique_fd file{fd};
  struct stat facts{};
  const int sealed = ::fcntl(fd, F_GET_SEALS);
  if (sealed < 0 || (sealed & seals) != seals || ::fstat(fd, &facts) != 0 ||
      facts.st_size != sizeof(segment))
    return failure(errc::protocol_error, attach, "it is not sealed at the right size");
  auto mapped = map(fd);
  if (mapped && (*mapped)->version != protocol_version)
    return failure(errc::incompatible, attach, "it is of another version");
  return mapped;
}

} // namespace tutti::detail::shm
