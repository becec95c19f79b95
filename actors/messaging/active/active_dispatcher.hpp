#pragma once

#include "actors/messaging/active/handler_backlog.hpp"
#include "runtime/base/process_id.hpp"
#include "transports/interface/frame.hpp"

#include <tutti/node.hpp>

#include <unordered_map>

namespace tutti::detail {

/// Finds the handlers of active messages, and calls them at the end of the step, where users' code
/// may run. It copies the payloads, so that a handler never holds up a channel.
class active_dispatcher final : callback {
public:
  using shared_handler = std::shared_ptr<const active_handler>;

  explicit active_dispatcher(poller& loop) : loop_(loop), backlog_(loop) {}

  /// Sets the handler of `id`. Null removes it.
  void set(handler_id id, shared_handler handler);
  void clear();

  /// Returns false if there is no such handler.
  bool dispatch(process_id source, handler_id id, byte_view payload);

  handler_backlog& backlog() { return backlog_; }
  std::uint64_t handled() const { return handled_; }

private:
  struct invocation {
    shared_handler handler;
    process_id source;
    std::size_t offset;
    std::size_t size;
  };

  struct batch {
    std::vector<invocation> calls;
    std::vector<std::byte> payloads;
    /// Destroying a handler is users' code too.
    std::vector<shared_handler> replaced;
  };

  void call() noexcept override;

  poller& loop_;
  std::unordered_map<handler_id, shared_handler> handlers_;
  batch filling_;
  batch running_;
  handler_backlog backlog_;
  std::uint64_t handled_ = 0;
};

} // namespace tutti::detail
