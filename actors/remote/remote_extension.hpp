#pragma once

#include <memory>

namespace tutti::detail {

class pending_list;
class statistics_query;

/// A service that is built on remote actors, and ends before they do.
class remote_extension {
public:
  virtual ~remote_extension() = default;

  /// The node is stopping. Remote actors work until all copies of `open` are dropped, which any
  /// thread may do, or for `stop_timeout`. It runs in a callback.
  virtual void close(std::shared_ptr<void> open) = 0;

  /// Follows `close`, and is the last callback. Whatever uses the poller must end now.
  virtual void finish() {}

  // These two run in the courier's handlers.
  virtual void count(statistics_query& /*out*/) {}
  virtual void list_pending(pending_list& /*out*/) {}
};

} // namespace tutti::detail
