#pragma once

#include "actors/core/node_context.hpp"
#include "actors/core/pinned_actor.hpp"
#include "runtime/base/function_ref.hpp"

namespace tutti::detail {

/// Launches the pinned actors of one poller, other than its endpoints, and keeps their CAF handles.
/// It owns those that come and go, such as communicators and windows. Any thread may call it, but
/// `dismiss` and `quit_all` need the progress lock.
class actor_registry {
public:
  explicit actor_registry(const node_context& node) : node_(node) {}

  /// Launches an actor that the caller owns, and that lasts until the node has stopped.
  void add_permanent(pinned_actor& actor);

  /// Takes over an actor and launches it. It is stopped with the node.
  template <class Actor>
  Actor& adopt(std::unique_ptr<Actor> actor) {
    const std::lock_guard lock{guard_};
    return static_cast<Actor&>(insert(std::move(actor)));
  }

  /// The one actor that manages this poller's communicators. The first call makes and adopts it.
  pinned_actor& adopt_once(function_ref<std::unique_ptr<pinned_actor>()> make);

  /// Ends an adopted actor that nothing will post to any more.
  void dismiss(pinned_actor& actor);

  /// Null once the node has stopped.
  actor_handle handle_of(const pinned_actor& actor) const;

  /// In the order of their adoption, so that a simulation replays.
  std::vector<pinned_actor*> adopted() const;

  /// The adopted actors, and then the permanent ones.
  std::vector<pinned_actor*> all() const;

  /// Ends every CAF actor. An actor that is adopted later is not launched.
  void quit_all();

private:
  struct owned_actor {
    std::unique_ptr<pinned_actor> actor;
    std::uint64_t serial;
  };

  pinned_actor& insert(std::unique_ptr<pinned_actor> actor);
  void launch(pinned_actor& actor);

  const node_context& node_;
  /// Changes only while the node is made.
  std::vector<pinned_actor*> permanent_;

  mutable std::mutex guard_;
  std::map<const pinned_actor*, owned_actor> owned_;
  std::map<const pinned_actor*, actor_handle> handles_;
  std::uint64_t adoptions_ = 0;
  pinned_actor* adopted_once_ = nullptr;
  bool closed_ = false;
};

} // namespace tutti::detail
