#pragma once

#include "actors/caf/codec.hpp"
#include "actors/core/progress_engine.hpp"
#include "actors/remote/wire.hpp"

#include <mutex>

namespace tutti::detail {

/// What all parts of one courier share: the actor system, its types, the limits, and a way to run
/// callbacks. It leads to no part. Any thread may use it, and proxies keep it alive beyond the
/// node.
class remote_context : public std::enable_shared_from_this<remote_context> {
public:
  remote_context(std::shared_ptr<progress_engine> poller_engine, caf::actor_system& host,
                 const config& values)
      : system(host), node(node_of(host)), own_origin(origin_of(node)), limits(values),
        engine_(std::move(poller_engine)) {}

  caf::actor_system& system;
  const caf::node_id node;
  /// Nothing if another module of CAF has replaced our node ID.
  const std::optional<origin> own_origin;
  const flow_limits limits;

  const type_table& types() {
    std::call_once(types_made_, [this] { types_ = type_table::of(system); });
    return *types_;
  }

  bool is_local(const actor_ptr& actor) const { return actor && actor->node() == node; }

  driver& threads() const { return *engine_->threads; }
  poller& loop() const { return *engine_->loop; }

  /// Once it is closed, the courier and its parts may be gone.
  bool closed() const { return closed_.load(std::memory_order_acquire); }

  /// Needs the progress lock.
  void close() { closed_.store(true, std::memory_order_release); }

  /// Runs `work()` as a callback of the poller, unless the context closes first. So `work` may
  /// refer to the courier's parts. Callbacks keep their order. They may run users' code and lock
  /// actors, which the courier's handlers may not.
  void later(auto work) {
    if (!closed())
      later_even_if_closed([work = std::move(work)](bool open) mutable {
        if (open)
          work();
      });
  }

  /// Runs `work(bool open)` in any case.
  template <class Work>
  void later_even_if_closed(Work work) {
    struct job final : callback, pooled {
      job(std::shared_ptr<remote_context> at, Work&& moved)
          : context(std::move(at)), work(std::move(moved)) {}
      void call() noexcept override {
        work(!context->closed());
        delete this;
      }
      std::shared_ptr<remote_context> context;
      Work work;
    };
    const auto schedule = [](void* subject) {
      auto& self = *static_cast<job*>(subject);
      self.context->loop().call_later(self);
    };
    threads().submit({schedule, new job{shared_from_this(), std::move(work)}});
  }

private:
  std::shared_ptr<progress_engine> engine_;
  std::atomic<bool> closed_{false};
  std::once_flag types_made_;
  std::unique_ptr<type_table> types_;
};

} // namespace tutti::detail
