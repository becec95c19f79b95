#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/interface/channel.hpp"

#include <tutti/error.hpp>

#include <memory>
#include <vector>

namespace tutti::detail {

class memory_exchange;

/// How far the job's processes are spread, and so where transports have to listen.
enum class reach { this_host, other_hosts };

/// A route, and the links that it takes: an interface or a port at each end. The numbers need only
/// tell one host's links apart.
struct link_route {
  std::string route;
  std::uint32_t near = 0;
  std::uint32_t far = 0;

  bool shares_a_link(const link_route& other) const {
    return near == other.near || far == other.far;
  }
};

/// One way to reach peers. It makes channels, which it polls, and must outlive them. Who is at
/// the other end of a channel is for the handshake to find out.
class transport : public source {
public:
  using acceptor = std::function<void(std::unique_ptr<channel>)>;

  virtual std::string_view name() const = 0;

  /// About how long a small frame takes. Of those that reach a peer, the quickest is used.
  virtual duration latency() const = 0;

  /// This process's address, from which peers derive their routes to it.
  virtual std::string address() const = 0;

  /// What to dial to reach `address`, likeliest first, in words fit for an error message.
  virtual std::vector<std::string> routes(std::string_view address, bool same_host) const = 0;

  /// The `routes` to another host with their links, or nothing if either host has only one. Routes
  /// that share no link become rails of one connection. All its channels need the same limits.
  virtual std::vector<link_route> links(std::string_view /*address*/) const { return {}; }

  /// The channel takes frames at once. If the route leads nowhere, it may also close later.
  virtual result<std::unique_ptr<channel>> dial(const std::string& route) = 0;

  /// Whether a network can reset its channels while both ends live. Such channels close as
  /// `hung_up`, `reset` or `refused`, and a connection over them is made again.
  virtual bool may_reset() const { return false; }

  /// Stop listening, and listen again at the same address. Both may be repeated.
  virtual void suspend() {}
  virtual result<void> resume() { return {}; }

  /// Null unless it lets the processes of a host share memory.
  virtual memory_exchange* sharing() { return nullptr; }

  void on_accept(acceptor handler) { accept_ = std::move(handler); }

  /// Why this transport has to do the work of the host's RDMA adapters. Usually empty.
  std::string stands_in;

protected:
  void accepted(std::unique_ptr<channel> fresh) const { accept_(std::move(fresh)); }

private:
  acceptor accept_;
};

} // namespace tutti::detail
