#pragma once

#include "runtime/base/failure.hpp"
#include "runtime/progress/poller.hpp"
#include "transports/interface/memory_exchange.hpp"
#include "transports/shm/memory_file.hpp"

#include <algorithm>
#include <deque>

#include <sys/epoll.h>

namespace tutti::detail::shm {

/// Passes memory files and wake-ups over one datagram socket, so that neither needs a connection.
/// Anyone may send to that socket, but a wake-up is harmless, and an invitation counts only under a
/// key that came over an authenticated connection.
class exchange final : public memory_exchange {
public:
  exchange(poller& owner, bool& wants_polling) : memory_exchange(wants_polling), owner_(owner) {}

  /// `open` and `close` may be repeated. No wake-up is missed while it is closed, as opening wakes
  /// the poller.
  result<void> open(const abstract_name& name) {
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

  void close() {
    if (!socket_)
      return;
    read_socket();
    socket_->await(0);
    owner_.dispose(std::move(socket_));
  }

  std::string_view transport_name() const override { return "shm"; }

  result<std::shared_ptr<growing_memory>> create_growing() override {
    return growing_file::create();
  }

  result<shared_memory> create(std::size_t size, std::span<const std::string_view> invitees,
                               const std::shared_ptr<growing_memory>& enclosed) override {
    const auto file = create_memory_file(size);
    if (!file)
      return tl::unexpected{file.error()};
    return send(*file, invitees, static_cast<const growing_file&>(*enclosed).fd())
        .and_then([&](memory_key key) { return map_shared_memory(*file, key, size); });
  }

  result<memory_key> invite(const shareable_memory& memory, std::string_view invitee) override {
    return send(*memory.file, {&invitee, 1});
  }

  result<shared_memory> accept(memory_key key, std::size_t size, std::uint64_t offset) override {
    passed_file came = take_invitation(key);
    if (!came.file)
      return failure(errc::system_error, "attach shared memory", "its descriptor has not come");
    auto mapped = map_shared_memory(came.file, key, size, offset);
    if (mapped && came.enclosed)
      mapped->enclosed = std::make_shared<growing_file>(std::move(came.enclosed));
    return mapped;
  }

  unique_fd accept_file(memory_key key) override { return take_invitation(key).file; }

  // A failed send is harmless: a full socket already holds a wake-up.
  void wake(std::string_view address) override {
    const auto sleeper = abstract_name::at(address);
    const unique_fd stand_in = socket_ ? unique_fd{} : datagram_socket();
    ::sendto(socket_ ? socket_->fd() : stand_in.get(), "!", 1, MSG_NOSIGNAL, sleeper.get(),
             sleeper.size);
  }

private:
  // A limit, since each invitation holds descriptors, and some are never accepted.
  static constexpr std::size_t invitations_kept = 128;

  static constexpr int datagrams_per_step = 64;

  static unique_fd datagram_socket() {
    return unique_fd{::socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  }

  passed_file take_invitation(memory_key key) {
    read_socket();
    const auto found =
        std::ranges::find(invitations_, static_cast<std::uint64_t>(key), &passed_file::label);
    if (found == invitations_.end())
      return {};
    passed_file taken = std::move(*found);
    invitations_.erase(found);
    return taken;
  }

  result<memory_key> send(const unique_fd& file, std::span<const std::string_view> invitees,
                          int enclosed = -1) {
    if (!socket_)
      return failure(errc::system_error, "share memory", "the node is quiesced");
    const auto key = random_number();
    for (const auto address : invitees) {
      const auto invitee = abstract_name::at(address);
      if (const auto sent = send_file(socket_->fd(), file.get(), key, &invitee, enclosed); !sent)
        return tl::unexpected{sent.error()};
    }
    return memory_key{key};
  }

  void read_socket() {
    for (int i = 0; socket_ && i < datagrams_per_step; ++i) {
      auto got = receive_file(socket_->fd());
      if (!got)
        return;
      if (got->file)
        invitations_.push_back(std::move(*got));
      if (invitations_.size() > invitations_kept)
        invitations_.pop_front();
    }
  }

  poller& owner_;
  std::unique_ptr<detail::watch> socket_;
  /// The oldest first.
  std::deque<passed_file> invitations_;
};

} // namespace tutti::detail::shm
