#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/interface/memory_exchange.hpp"
#include "transports/shm/memory_file.hpp"

#include <deque>

namespace tutti::detail::shm {

/// Passes memory files and wake-ups over one datagram socket, so that neither needs a connection.
/// Anyone may send to that socket, but a wake-up is harmless, and an invitation counts only under a
/// key that came over an authenticated connection.
class exchange final : public memory_exchange {
public:
  exchange(poller& owner, bool& wants_polling) : memory_exchange(wants_polling), owner_(owner) {}

  /// Both may be repeated. No wake-up is missed while it is closed, as opening wakes the poller.
  result<void> open(const abstract_name& name);
  void close();

  std::string_view transport_name() const override { return "shm"; }
  result<shared_memory> create(std::size_t size,
                               std::span<const std::string_view> invitees) override;
  result<memory_key> invite(const shareable_memory& memory, std::string_view invitee) override;
  result<shared_memory> accept(memory_key key, std::size_t size) override;
  void ring(std::string_view address) override;

private:
  result<memory_key> send(const unique_fd& file, std::span<const std::string_view> invitees);
  void read_socket();

  poller& owner_;
  std::unique_ptr<detail::watch> socket_;
  /// The oldest first.
  std::deque<passed_file> invitations_;
};

} // namespace tutti::detail::shm
