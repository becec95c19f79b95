#include "transports/shm/exchange.hpp"

#include "runtime/base/failure.hpp"

#include <algorithm>
#include <cstring>

#include <sys/epoll.h>
#include <sys/mman.h>

namespace tutti::detail::shm {

namespace {

// A limit, since each invitation holds a descriptor, and some are never accepted.
constexpr std::size_t invitations_kept = 128;

constexpr int datagrams_per_step = 64;

result<shared_memory> map(const unique_fd& file, memory_key key, std::size_t size) {
  return map_memory_file(file.get(), size).map([&](void* memory) {
    return shared_memory{
        key, {static_cast<std::byte*>(memory), [size](std::byte* base) { ::munmap(base, size); }}};
  });
}

unique_fd datagram_socket() {
  return unique_fd{::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

} // namespace

result<void> exchange::open(const abstract_name& name) {
  if (socket_)
    return {};
  auto socket = datagram_socket();
  if (!socket || ::bind(socket.get(), name.get(), name.size) != 0)
    return os_failure("listen on a Unix socket");
  socket_ = std::make_unique<detail::watch>(owner_, std::move(socket),
                                            [this](std::uint32_t) { read_socket(); });
  socket_->await(EPOLLIN);
  return {};
}

void exchange::close() {
  if (!socket_)
    return;
  read_socket();
  socket_->await(0);
  owner_.dispose(std::move(socket_));
}

result<memory_key> exchange::send(const unique_fd& file,
                                  std::span<const std::string_view> invitees) {
  if (!socket_)
    return failure(errc::system_error, "share memory", "the node is quiesced");
  std::uint64_t key = 0;
  std::memcpy(&key, random_bytes(sizeof key).data(), sizeof key);
  for (const auto address : invitees) {
    const auto invitee = abstract_name::at(address);
    if (const auto sent = send_file(socket_->fd(), file.get(), key, &invitee); !sent)
      return tl::unexpected{sent.error()};
  }
  return memory_key{key};
}

result<shared_memory> exchange::create(std::size_t size,
                                       std::span<const std::string_view> invitees) {
  const auto file = create_memory_file(size);
  if (!file)
    return tl::unexpected{file.error()};
  return send(*file, invitees).and_then([&](memory_key key) { return map(*file, key, size); });
}

result<memory_key> exchange::invite(const shareable_memory& memory, std::string_view invitee) {
  return send(memory.file, {&invitee, 1});
}

result<shared_memory> exchange::accept(memory_key key, std::size_t size) {
  read_socket();
  const auto found =
      std::ranges::find(invitations_, static_cast<std::uint64_t>(key), &passed_file::label);
  if (found == invitations_.end())
    return failure(errc::system_error, "attach shared memory", "its descriptor has not come");
  const unique_fd file = std::move(found->file);
  invitations_.erase(found);
  return map(file, key, size);
}

// A failed send is harmless: a full socket already holds a wake-up.
void exchange::ring(std::string_view address) {
  const auto sleeper = abstract_name::at(address);
  const unique_fd stand_in = socket_ ? unique_fd{} : datagram_socket();
  ::sendto(socket_ ? socket_->fd() : stand_in.get(), "!", 1, MSG_NOSIGNAL, sleeper.get(),
           sleeper.size);
}

void exchange::read_socket() {
  for (int i = 0; socket_ && i < datagrams_per_step; ++i) {
    auto got = receive_file(socket_->fd());
    if (!got || !*got)
      return;
    if ((*got)->file)
      invitations_.push_back(std::move(**got));
    if (invitations_.size() > invitations_kept)
      invitations_.pop_front();
  }
}

} // namespace tutti::detail::shm

namespace tutti::detail {

result<shareable_memory> shareable_memory::allocate(std::size_t size) {
  auto file = shm::create_memory_file(size);
  if (!file)
    return tl::unexpected{file.error()};
  return shm::map(*file, {}, size).map([&](shared_memory mapped) {
    return shareable_memory{std::move(mapped.base), std::move(*file)};
  });
}

void shareable_memory::make_private(std::size_t size) const {
  constexpr int flags = MAP_PRIVATE | MAP_NORESERVE;
  // A mapping that fails in place may leave a hole, so it is made elsewhere and then moved.
  void* const copy = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file.get(), 0);
  if (copy == MAP_FAILED)
    return;
  if (::mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, base.get()) == MAP_FAILED) {
    ::munmap(copy, size);
    return;
  }
  // A page follows the file until it is first written.
  const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  for (std::size_t offset = 0; offset < size; offset += page) {
    const std::atomic_ref first{base.get()[offset]};
    for (auto same = first.load(); !first.compare_exchange_weak(same, same);) {
    }
  }
}

} // namespace tutti::detail
