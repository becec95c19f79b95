#pragma once

#include "transports/interface/transport.hpp"

#include <array>
#include <deque>
#include <random>

namespace tutti::test {

using namespace std::chrono_literals;

/// A link between two hosts.
struct wire {
  enum class state {
    up,
    silent,  ///< Everything waits, and nobody is told.
    one_way, ///< The same, but only for what host 0 sends.
    broken,  ///< Connections are reset, with what they hold, and calls are refused.
  };

  /// In bytes a second, each way.
  double speed = 1e9;
  detail::duration delay = 10us;
  state now = state::up;
  /// If not, its interfaces are down, so that the hosts do not know of it.
  bool has_routes = true;
  /// The bytes that have arrived from each host.
  std::array<std::size_t, 2> carried{};
  std::array<detail::time_point, 2> busy_until{};
  /// The channels that are open on it, at both ends together.
  int channels = 0;
  int calls = 0;
};

/// Two hosts and the links between them, in virtual time. Each link has two addresses. Puts are
/// read from the sender's memory only as they arrive.
struct wires {
  struct pipe;

  struct call {
    std::size_t link;
    std::shared_ptr<pipe> in;
    std::shared_ptr<pipe> out;
  };

  std::unique_ptr<detail::transport> open(detail::poller& owner, int host);

  /// Nothing more passes on the connections that exist. The hosts that are `told` see a reset.
  void lose_connections(std::array<bool, 2> told);

  std::vector<wire> links;
  bool has_puts = true;
  std::mt19937_64 random;
  /// Its connections close, and it refuses calls.
  std::array<bool, 2> killed{};
  std::array<bool, 2> listening{true, true};
  /// If not, the other host is behind NAT, and calls to it are swallowed.
  std::array<bool, 2> may_call{true, true};
  /// Whether it has no descriptor to dial with.
  std::array<bool, 2> starved{};
  std::array<std::deque<call>, 2> callers;
  /// Each host's incoming ones.
  std::array<std::vector<std::weak_ptr<pipe>>, 2> pipes;
};

} // namespace tutti::test
