#include "transports/shm/memory_file.hpp"

#include "runtime/base/byte_io.hpp"
#include "runtime/base/descriptor_passing.hpp"
#include "runtime/base/failure.hpp"

#include <fmt/format.h>

#include <array>
#include <span>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail::shm {

namespace {

constexpr int growing_seals = F_SEAL_SHRINK | F_SEAL_SEAL;
constexpr int seals = growing_seals | F_SEAL_GROW;
constexpr const char* attach = "attach shared memory";

fmt::memory_buffer spell_route(std::string_view address) {
  fmt::memory_buffer route;
  fmt::format_to(fmt::appender{route}, "@tutti-{:02x}",
                 fmt::join(std::as_bytes(std::span{address}), ""));
  return route;
}

bool lengthen(int file, std::uint64_t size) {
  // Beyond the limit the kernel would not only refuse, but kill this process with SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur) {
    errno = EFBIG;
    return false;
  }
  return ::ftruncate(file, static_cast<off_t>(size)) == 0;
}

result<unique_fd> create_file(std::size_t size, int sealed_with) {
  unique_fd file{::memfd_create("tutti", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
  if (!file || !lengthen(file.get(), size) || ::fcntl(file.get(), F_ADD_SEALS, sealed_with) != 0)
    return os_failure("create shared memory");
  return file;
}

bool is_sealed(int file, int with) {
  const int sealed = ::fcntl(file, F_GET_SEALS);
  return sealed >= 0 && (sealed & with) == with;
}

bool reaches(int file, std::uint64_t offset, std::size_t size) {
  struct stat facts{};
  return ::fstat(file, &facts) == 0 && std::cmp_greater_equal(facts.st_size, size) &&
         offset <= static_cast<std::uint64_t>(facts.st_size) - size;
}

result<void*> map_piece(int file, std::size_t size, std::uint64_t offset) {
  void* memory =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, static_cast<off_t>(offset));
  if (memory == MAP_FAILED && (errno == EAGAIN || errno == ENOMEM))
    return failure(errc::out_of_resources, "map shared memory",
                   errno == EAGAIN ? "out of locked memory (ulimit -l)"
                                   : "out of memory, address space (ulimit -v) or mappings");
  if (memory == MAP_FAILED)
    return os_failure("map shared memory");
  return memory;
}

std::shared_ptr<std::byte> own_mapping(void* memory, std::size_t size) {
  return {static_cast<std::byte*>(memory), [size](std::byte* base) { ::munmap(base, size); }};
}

} // namespace

result<unique_fd> create_memory_file(std::size_t size) {
  return create_file(size, seals);
}

result<void*> map_memory_file(int file, std::size_t size, std::uint64_t offset) {
  if (!is_sealed(file, seals) || !reaches(file, offset, size))
    return failure(errc::protocol_error, attach, "it is not sealed at the right size");
  return map_piece(file, size, offset);
}

result<shared_memory> map_shared_memory(const unique_fd& file, memory_key key, std::size_t size,
                                        std::uint64_t offset) {
  return map_memory_file(file.get(), size, offset).map([&](void* memory) {
    return shared_memory{key, own_mapping(memory, size)};
  });
}

result<std::shared_ptr<growing_memory>> growing_file::create() {
  return create_file(0, growing_seals).map([](unique_fd made) -> std::shared_ptr<growing_memory> {
    return std::make_shared<growing_file>(std::move(made));
  });
}

result<std::shared_ptr<std::byte>> growing_file::map(std::uint64_t offset, std::size_t size) {
  if (!is_sealed(fd(), growing_seals))
    return failure(errc::protocol_error, attach, "it is not sealed");
  if (!reaches(fd(), offset, size) && !lengthen(fd(), offset + size)) {
    // The seal refuses the call if another process has just made the file longer still.
    if (const int why = errno; !reaches(fd(), offset, size))
      return os_failure("extend shared memory", why);
  }
  return map_piece(fd(), size, offset).map([size](void* at) { return own_mapping(at, size); });
}

std::string route_to(std::string_view address) {
  return fmt::to_string(spell_route(address));
}

abstract_name abstract_name::at(std::string_view address) {
  const auto route = spell_route(address);
  return abstract_name{{route.data(), route.size()}};
}

abstract_name::abstract_name(std::string_view route)
    : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 +
                                  route.copy(name.sun_path + 1, sizeof name.sun_path - 1, 1))) {}

result<void> send_file(int socket, int file, std::uint64_t label, const abstract_name* to,
                       int enclosed) {
  const std::string_view packet{reinterpret_cast<const char*>(&label), sizeof label};
  if (!send_with_descriptor(socket, packet, file, to ? to->get() : nullptr, to ? to->size : 0,
                            enclosed))
    return os_failure("pass shared memory");
  return {};
}

std::optional<passed_file> receive_file(int socket) {
  std::array<char, sizeof passed_file::label> buffer{};
  unique_fd enclosed;
  auto got = receive_with_descriptor(socket, buffer, &enclosed);
  if (got.bytes.empty() && !got.ended)
    return std::nullopt;
  passed_file found{
      .file = std::move(got.passed), .truncated = got.truncated, .enclosed = std::move(enclosed)};
  byte_reader{got.bytes}.plain(found.label);
  return found;
}

} // namespace tutti::detail::shm

namespace tutti::detail {

result<shareable_memory> shareable_arena::allocate(std::size_t size) {
  // One piece that lives on keeps the whole file, so the file is small.
  const std::size_t common_size = 64 * page_size();
  const std::lock_guard lock{guard_};
  const bool small = size <= common_size / 16;
  auto file = small && used_ + size <= common_size ? current_.lock() : nullptr;
  const std::size_t offset = file ? used_ : 0;
  if (!file) {
    auto made = shm::create_memory_file(small ? common_size : size);
    if (!made)
      return tl::unexpected{made.error()};
    file = std::make_shared<const unique_fd>(std::move(*made));
  }
  if (small) {
    current_ = file;
    used_ = offset + (size + page_size() - 1) / page_size() * page_size();
  }
  return shm::map_shared_memory(*file, {}, size, offset).map([&](shared_memory mapped) {
    return shareable_memory{std::move(mapped.base), std::move(file), offset};
  });
}

open_file shareable_memory::name() const {
  struct stat facts{};
  ::fstat(file->get(), &facts);
  return {::getpid(), file->get(), facts.st_dev, facts.st_ino};
}

// Opening a device or a pipe has effects, so the file is first only looked at.
result<shared_memory> open_file::map(std::size_t size, std::uint64_t offset) const {
  const unique_fd found{
      ::open(fmt::format("/proc/{}/fd/{}", process, descriptor).c_str(), O_PATH | O_CLOEXEC)};
  struct stat facts{};
  if (!found || ::fstat(found.get(), &facts) != 0)
    return os_failure(shm::attach);
  if (!S_ISREG(facts.st_mode) || facts.st_dev != device || facts.st_ino != inode)
    return failure(errc::unreachable, shm::attach, "its owner is not to be seen from here");
  const unique_fd file{
      ::open(fmt::format("/proc/self/fd/{}", found.get()).c_str(), O_RDWR | O_CLOEXEC)};
  return file ? shm::map_shared_memory(file, {}, size, offset) : os_failure(shm::attach);
}

void shareable_memory::make_private(std::size_t size) const {
  constexpr int flags = MAP_PRIVATE | MAP_NORESERVE;
  // A mapping that fails in place may leave a hole, so it is made elsewhere and then moved.
  void* const copy =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file->get(), static_cast<off_t>(offset));
  if (copy == MAP_FAILED)
    return;
  if (::mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, base.get()) == MAP_FAILED) {
    ::munmap(copy, size);
    return;
  }
  // A page follows the file until it is first written.
  for (std::size_t done = 0; done < size; done += page_size()) {
    const std::atomic_ref first{base.get()[done]};
    for (auto same = first.load(); !first.compare_exchange_weak(same, same);) {
    }
  }
}

} // namespace tutti::detail
