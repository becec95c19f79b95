#pragma once

#include "collective.hpp"

#include <map>
#include <set>

namespace tutti::detail {

class communicator_actor;

/// What the ranks of a communicator tell each other about its collectives.
struct notice {
  enum class subject : std::uint8_t { breakdown, question, answer };

  /// What has become of the call that a question names.
  enum class fate : std::uint8_t { not_called, called, running, forgotten };

  subject about{};
  fate state{};
  errc code{};
  std::uint8_t count = 0;
  process_id culprit{};
  call_id name;
  signature agreed;
  /// The first `count` are those that hold up the call, or a breakdown's cause in fours.
  std::array<process_id, 122> tail{};

  std::span<const process_id> awaited() const {
    return std::span{tail}.first(std::min<std::size_t>(count, tail.size()));
  }
};

/// Sends and receives a communicator's notices, and finds out which of its ranks have gone.
class notices {
public:
  /// `listener` hears of each receive that ends, and must pass it to `take`.
  notices(communicator_actor& home, observer& listener) : home_(home), listener_(listener) {}

  void listen();
  void send(process_id to, const notice& text);

  /// Tells those at a power-of-two distance, who do the same once; so the news gets round dead
  /// ranks in a logarithmic number of hops. From then on, collective messages are thrown away.
  void spread(const breakdown& news);

  /// Makes `take` report it when that process has gone. That needs a connection to it.
  void watch(process_id peer);

  /// Watches those to which there is a connection anyway.
  void watch_acquaintances();

  /// Null unless a watched process has gone.
  const breakdown* loss(process_id peer) const;
  bool any_loss() const { return !lost_.empty(); }

  /// Gives up a receive that has ended, and returns the notice that it brought, if any.
  std::optional<notice> take(operation& ended);

  static breakdown breakdown_in(const notice& text);

  /// Cancels the receives. Returns whether all have ended.
  bool close();

private:
  void post_receive(traffic lane, process_id from, std::uint64_t tag, region into = {});
  void discard_next();

  communicator_actor& home_;
  observer& listener_;
  std::vector<operation*> receives_;
  std::set<process_id> watched_;
  std::map<process_id, breakdown> lost_;
  bool closed_ = false;
  notice incoming_;
};

} // namespace tutti::detail
