#pragma once

#include "actors/caf/codec.hpp"
#include "actors/core/engine.hpp"
#include "actors/remote/name_book.hpp"
#include "actors/remote/wire.hpp"

#include <mutex>

namespace tutti::detail {

class mail_room;

/// All that other threads see of a node's remote actors. Handles share it, so it may outlive the
/// node.
class post_office : public std::enable_shared_from_this<post_office> {
public:
  post_office(std::shared_ptr<engine> context, caf::actor_system& host, const config& values)
      : system(host), node(node_of(host)), self(origin_of(node)), limits(values),
        engine_(std::move(context)) {}

  caf::actor_system& system;
  const caf::node_id node;
  /// Nothing if another module of CAF has replaced our node ID.
  const std::optional<origin> self;
  const flow_limits limits;
  name_book names;

  const type_table& types() {
    std::call_once(types_made_, [this] { types_ = type_table::of(system); });
    return *types_;
  }

  bool is_local(const actor_ptr& actor) const { return actor && actor->node() == node; }

  bool closed() const { return closed_.load(std::memory_order_acquire); }
  driver& threads() const { return *engine_->threads; }

  /// Runs `work(mail_room&)` as a callback, unless the office closes first. Errands keep their
  /// order. They may run users' code, and lock actors; the courier's own handlers may not.
  template <class Work>
  void later(Work work) {
    if (!closed())
      later_even_if_closed([work = std::move(work)](mail_room* open) mutable {
        if (open != nullptr)
          work(*open);
      });
  }

  template <class Work>
  void later_even_if_closed(Work work) {
    struct job final : callback, pooled {
      job(std::shared_ptr<post_office> at, Work&& moved)
          : office(std::move(at)), work(std::move(moved)) {}
      void call() noexcept override {
        work(office->room_);
        delete this;
      }
      std::shared_ptr<post_office> office;
      Work work;
    };
    const auto arrive = [](void* subject) {
      auto& self = *static_cast<job*>(subject);
      self.office->engine_->loop->call_later(self);
    };
    threads().submit({arrive, new job{shared_from_this(), std::move(work)}});
  }

  // -- With the progress lock
  // -----------------------------------------------------------------------------

  /// Null once closed.
  mail_room* room() const { return room_; }

  void open(mail_room& room) { room_ = &room; }
  void close() {
    room_ = nullptr;
    closed_.store(true, std::memory_order_release);
  }

private:
  std::shared_ptr<engine> engine_;
  mail_room* room_ = nullptr;
  std::atomic<bool> closed_{false};
  std::once_flag types_made_;
  std::unique_ptr<type_table> types_;
};

} // namespace tutti::detail
