#pragma once

#include "collectives/engine/collective.hpp"
#include "collectives/recovery/notice.hpp"

#include <map>
#include <set>

namespace tutti::detail {

class communicator_actor;

/// Addresses a communicator's notices, and remembers which of its ranks have gone. An index is a
/// place in its `rank_table`.
class notices {
public:
  explicit notices(communicator_actor& home) : home_(home) {}

  void send(int index, notice::body text);

  /// Does nothing unless the process is one of our ranks.
  void send(process_id to, notice::body text);

  /// Tells those at a power-of-two distance, who do the same once; so the news gets round dead
  /// ranks in a logarithmic number of hops.
  void spread(const notice::body& text);

  /// Has the communicator told when that process has gone. That needs a connection to it.
  void watch(process_id peer);

  /// Watches those to which there is a connection anyway.
  void watch_acquaintances();

  void note_loss(const breakdown& news) { lost_.emplace(news.culprit, news); }

  /// Null unless that was noted.
  const breakdown* loss(process_id peer) const;
  bool any_loss() const { return !lost_.empty(); }

  /// That rank may wait for us, and so has to hear when we depart.
  void note_dependant(int index) { dependants_.insert(index); }
  void depart();

private:
  communicator_actor& home_;
  std::map<process_id, breakdown> lost_;
  std::set<int> dependants_;
};

} // namespace tutti::detail
