#pragma once

#include "actors/cluster/common/cluster_context.hpp"

#include <tutti/supervisor.hpp>

namespace tutti::detail {

/// What a `supervisor` handle refers to. Any thread may use it.
class supervision final : public remote_extension {
public:
  /// How to start a child: by `make` in this process, or else by its `type`.
  struct recipe {
    std::function<actor_ptr(caf::actor_system&)> make;
    rank home = 0;
    std::string type;
    caf::message args;
    actor_interface interface;
  };

  static std::shared_ptr<supervision> start(std::shared_ptr<cluster_context> context,
                                            const supervisor_options& options);

  supervision(std::shared_ptr<cluster_context> context, const supervisor_options& options)
      : context_(std::move(context)), options_(options) {}

  courier& mail() const { return context_->mail; }
  const actor_ptr& actor() const { return actor_; }

  /// Returns the handle that follows the child. `end` gets it too, once the child has first
  /// started.
  actor_ptr add(recipe how, promise end = {});

private:
  class logic;

  void close(std::shared_ptr<void>) override { ask_to_exit(actor_); }

  const std::shared_ptr<cluster_context> context_;
  const supervisor_options options_;
  actor_ptr actor_;
  /// Only tasks that run in the actor may use it.
  logic* logic_ = nullptr;
};

} // namespace tutti::detail
