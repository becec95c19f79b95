#pragma once

#include "simulation/entity_ledger.hpp"
#include "simulation/operation_tracker.hpp"

#include <tutti/node.hpp>

namespace tutti::test {

/// One process's part in a service of counters: it runs entities, and adds to them and reads them.
class entity_traffic {
public:
  static constexpr std::size_t keys = 4;

  /// `own` describes this process to the ledger.
  entity_traffic(operation_tracker& operations, const node& member, entity_ledger& ledger,
                 entity_ledger::owner own);
  ~entity_traffic();

  /// Does nothing until the job has accepted the name, or while too many calls are open.
  void call(std::size_t key, bool adds);
  void drain();

  /// Whether every call has had its answer or its error.
  bool idle() const;

  /// Why the last call that failed did, or empty.
  const std::string& failure() const;

private:
  struct state;

  operation_tracker& operations_;
  const node& node_;
  std::shared_ptr<state> state_;
};

} // namespace tutti::test
