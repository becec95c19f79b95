#pragma once

#include "actors/messaging/active/handler_backlog.hpp"
#include "runtime/base/process_id.hpp"
#include "runtime/progress/driver.hpp"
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
  void set(handler_id id, shared_handler handler) {
    if (auto old = handlers_.extract(id)) {
      filling_.replaced.push_back(std::move(old.mapped()));
      loop_.call_later(*this);
    }
    if (handler)
      handlers_.emplace(id, std::move(handler));
  }

  void clear() {
    while (!handlers_.empty())
      set(handlers_.begin()->first, nullptr);
  }

  /// Returns false if there is no such handler.
  bool dispatch(process_id source, handler_id id, byte_view payload) {
    const auto found = handlers_.find(id);
    if (found == handlers_.end())
      return false;
    // A handler may look at its payload as objects of any ordinary type.
    constexpr std::size_t alignment = alignof(std::max_align_t);
    auto& bytes = filling_.payloads;
    bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
    filling_.calls.push_back({found->second, source, bytes.size(), payload.size()});
    bytes.insert(bytes.end(), payload.begin(), payload.end());
    loop_.call_later(*this);
    backlog_.add(payload.size());
    return true;
  }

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

  void call() noexcept override {
    std::swap(filling_, running_);
    handled_ += running_.calls.size();
    const user_code scope{"an active handler"};
    for (const invocation& each : running_.calls)
      (*each.handler)(rank_of(each.source),
                      byte_view{running_.payloads}.subspan(each.offset, each.size));
    running_.calls.clear();
    running_.payloads.clear();
    running_.replaced.clear();
  }

  poller& loop_;
  std::unordered_map<handler_id, shared_handler> handlers_;
  batch filling_;
  batch running_;
  handler_backlog backlog_;
  std::uint64_t handled_ = 0;
};

} // namespace tutti::detail
