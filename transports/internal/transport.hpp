#pragma once

#include "channel.hpp"
#include "poller.hpp"

#include <tutti/error.hpp>

#include <memory>
#include <vector>

namespace tutti::detail {

class memory_exchange;

/// One way to reach peers. It makes channels, which it polls, and must outlive them. Who is at
/// the other end of a channel is for the handshake to find out.
class transport : public source {
public:
  using acceptor = std::function<void(std::unique_ptr<channel>)>;

  virtual std::string_view name() const = 0;

  /// About how long a small frame takes. Of those that reach a peer, the quickest is used.
  virtual duration latency() const = 0;

  /// At most 255 bytes from which peers can make routes to us.
  virtual std::string address() const = 0;

  /// What to dial to reach `address`, likeliest first, in words fit for an error message.
  virtual std::vector<std::string> routes(std::string_view address, bool same_host) const = 0;

  /// The channel takes frames at once. If the route leads nowhere, it may also close later.
  virtual result<std::unique_ptr<channel>> dial(const std::string& route) = 0;

  /// Closes what it listens on, and opens that again at the same address. Both may be repeated.
  virtual void suspend() {}
  virtual result<void> resume() { return {}; }

  /// Null unless it lets the processes of a host share memory.
  virtual memory_exchange* sharing() { return nullptr; }

  void on_accept(acceptor handler) { accept_ = std::move(handler); }

protected:
  void accepted(std::unique_ptr<channel> fresh) const { accept_(std::move(fresh)); }

private:
  acceptor accept_;
};

} // namespace tutti::detail
