#include "apps/mpi/files/posix_file.hpp"

#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail::mpi {

namespace {

int class_of_errno(int cause) {
  switch (cause) {
  case ENOENT:
    return MPI_ERR_NO_SUCH_FILE;
  case EACCES:
  case EPERM:
    return MPI_ERR_ACCESS;
  case EEXIST:
    return MPI_ERR_FILE_EXISTS;
  case ENOSPC:
    return MPI_ERR_NO_SPACE;
  case EDQUOT:
    return MPI_ERR_QUOTA;
  case EROFS:
    return MPI_ERR_READ_ONLY;
  case EBUSY:
  case ETXTBSY:
    return MPI_ERR_FILE_IN_USE;
  case EISDIR:
  case ELOOP:
  case ENAMETOOLONG:
  case ENOTDIR:
    return MPI_ERR_BAD_FILE;
  default:
    return MPI_ERR_IO;
  }
}

// A long path is cut, so that the cause fits MPI's text.
[[noreturn]] void fail_on(const char* verb, const std::string& path, int cause) {
  fail(class_of_errno(cause), "cannot {} '{:.300}': {}", verb, path,
       std::generic_category().message(cause));
}

/// Repeats a system call that a signal has interrupted, and throws if it fails.
auto checked(const char* verb, const std::string& path, auto call) {
  for (;;) {
    if (const auto outcome = call(); outcome >= 0)
      return outcome;
    if (errno != EINTR)
      fail_on(verb, path, errno);
  }
}

} // namespace

posix_file::posix_file(std::string path, int flags)
    : path_(std::move(path)),
      descriptor_(
          checked("open", path_, [&] { return ::open(path_.c_str(), flags | O_CLOEXEC, 0666); })) {
  if (struct stat about{}; ::fstat(descriptor_, &about) == 0 && S_ISDIR(about.st_mode)) {
    ::close(descriptor_);
    fail_on("open", path_, EISDIR);
  }
}

posix_file::~posix_file() {
  if (descriptor_ >= 0)
    ::close(descriptor_);
}

MPI_Count posix_file::read(MPI_Offset offset, byte_span into) const {
  MPI_Count done = 0;
  while (done < std::ssize(into)) {
    const auto got = checked("read", path_, [&] {
      return ::pread(descriptor_, into.data() + done, into.size() - done, offset + done);
    });
    if (got == 0)
      break;
    done += got;
  }
  return done;
}

// After a short write, the next one finds the cause.
void posix_file::write(MPI_Offset offset, std::span<const std::byte> data) const {
  while (!data.empty()) {
    const auto taken = checked(
        "write to", path_, [&] { return ::pwrite(descriptor_, data.data(), data.size(), offset); });
    if (taken == 0)
      fail_on("write to", path_, ENOSPC);
    data = data.subspan(taken);
    offset += taken;
  }
}

// Unlike `fstat`, this knows the size of a block device.
MPI_Offset posix_file::size() const {
  return checked("find the size of", path_, [&] { return ::lseek(descriptor_, 0, SEEK_END); });
}

void posix_file::resize(MPI_Offset size) const {
  checked("resize", path_, [&] { return ::ftruncate(descriptor_, size); });
}

void posix_file::preallocate(MPI_Offset size) const {
  if (size != 0)
    checked("allocate space for", path_, [&] {
      errno = ::posix_fallocate(descriptor_, 0, size);
      return -errno;
    });
}

// A device such as /dev/null has nothing to sync.
void posix_file::sync() const {
  checked("sync", path_, [&] { return ::fsync(descriptor_) == 0 || errno == EINVAL ? 0 : -1; });
}

void posix_file::close() {
  if (::close(std::exchange(descriptor_, -1)) != 0)
    fail_on("close", path_, errno);
}

void posix_file::remove(const std::string& path) {
  checked("delete", path, [&] { return ::unlink(path.c_str()); });
}

posix_file::range_lock::range_lock(const posix_file& file, direction way, file_run range)
    : among_threads_(file.locking_), descriptor_(file.descriptor_), range_(range) {
  checked("lock", file.path_, [&] { return set(way == direction::writing ? F_WRLCK : F_RDLCK); });
}

posix_file::range_lock::~range_lock() {
  set(F_UNLCK);
}

int posix_file::range_lock::set(short type) const {
  struct flock wanted{
      .l_type = type, .l_whence = SEEK_SET, .l_start = range_.offset, .l_len = range_.length};
  return ::fcntl(descriptor_, F_OFD_SETLKW, &wanted);
}

} // namespace tutti::detail::mpi
