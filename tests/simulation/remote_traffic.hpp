#pragma once

#include "simulation/tally.hpp"

#include <tutti/node.hpp>

#include <map>

namespace tutti::test {

/// One process's ordinary CAF actors: a server, and a client that sends numbered requests to the
/// servers of the others.
class remote_traffic {
public:
  remote_traffic(tally& operations, const node& home, process self);
  ~remote_traffic();

  /// Looks up that process's server.
  void greet(process peer);
  void request(process peer);

  /// Whether every request has had its answer or its error.
  bool idle() const;
  std::uint64_t answers() const;

  /// No request has failed, for two that have lived throughout.
  void check_complete(process peer) const;

private:
  struct state;

  tally& operations_;
  const node& home_;
  std::shared_ptr<state> state_;
};

} // namespace tutti::test
