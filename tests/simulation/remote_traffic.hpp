#pragma once

#include "simulation/operation_tracker.hpp"

#include <tutti/node.hpp>

#include <map>

namespace tutti::test {

/// One process's ordinary CAF actors: a server, and a client that sends numbered requests to the
/// servers of the others.
class remote_traffic {
public:
  remote_traffic(operation_tracker& operations, const node& own, process self);
  ~remote_traffic();

  /// Looks up that process's server.
  void connect_to(process peer);
  void request(process peer);

  /// Whether every request has had its answer or its error.
  bool idle() const;
  std::uint64_t answers() const;

  /// No request has failed, for two that have lived throughout.
  void check_complete(process peer) const;

private:
  struct state;

  operation_tracker& operations_;
  const node& node_;
  std::shared_ptr<state> state_;
};

} // namespace tutti::test
