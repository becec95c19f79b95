#pragma once

#include "actors/core/node_context.hpp"
#include "actors/core/pinned_actor.hpp"
#include "runtime/base/function_ref.hpp"

#include <algorithm>

namespace tutti::detail {

/// Launches the pinned actors of one poller, other than its endpoints. It owns those that come and
/// go, such as communicators and windows. These get their CAF half only once somebody asks for a
/// handle, since making and ending one takes longer than all the rest of a communicator. Any thread
/// may call it, but dismissing and `quit_all` need the progress lock.
class actor_registry : flushable {
public:
  explicit actor_registry(const node_context& node) : node_(node) {}

  /// Launches an actor that the caller owns, and that lasts until the node has stopped.
  void add_permanent(pinned_actor& actor) {
    launch(actor);
    permanent_.push_back(&actor);
  }

  /// Takes over an actor, which is stopped with the node.
  template <class Actor>
  Actor& adopt(std::unique_ptr<Actor> actor) {
    const std::lock_guard lock{guard_};
    return static_cast<Actor&>(insert(std::move(actor)));
  }

  /// The one actor that manages this poller's communicators. The first call makes and adopts it.
  pinned_actor& adopt_once(function_ref<std::unique_ptr<pinned_actor>()> make) {
    const std::lock_guard lock{guard_};
    if (adopted_once_ == nullptr)
      adopted_once_ = &insert(make());
    return *adopted_once_;
  }

  /// Ends an adopted actor that nothing will post to any more.
  void dismiss(pinned_actor& actor) { node_.loop().dispose(release(actor)); }

  /// The same for one whose destructor runs no users' code. It is destroyed before the present post
  /// or step ends, while it is still in the cache.
  void dismiss_promptly(pinned_actor& actor) {
    dismissed_.push_back(release(actor));
    node_.loop().flush_soon(*this);
  }

  /// Null once the node has stopped.
  actor_handle handle_of(const pinned_actor& actor) const {
    const std::lock_guard lock{guard_};
    const auto found = owned_.find(&actor);
    if (closed_ || (found == owned_.end() && std::ranges::count(permanent_, &actor) == 0))
      return nullptr;
    if (!actor.caf_handle() && found != owned_.end())
      launch(*found->second.actor);
    return actor.caf_handle();
  }

  /// In the order of their adoption, so that a simulation replays.
  std::vector<pinned_actor*> adopted() const {
    const std::lock_guard lock{guard_};
    std::vector<pinned_actor*> found;
    found.reserve(owned_.size());
    for (const auto& [address, entry] : owned_)
      found.push_back(entry.actor.get());
    std::ranges::sort(found, {}, [this](pinned_actor* each) { return owned_.at(each).serial; });
    return found;
  }

  /// The adopted actors, and then the permanent ones.
  std::vector<pinned_actor*> all() const {
    auto found = adopted();
    found.insert(found.end(), permanent_.begin(), permanent_.end());
    return found;
  }

  /// Ends every CAF actor. None is launched later.
  void quit_all() {
    {
      const std::lock_guard lock{guard_};
      closed_ = true;
    }
    for (pinned_actor* each : adopted())
      each->quit();
    std::for_each(permanent_.rbegin(), permanent_.rend(), [](pinned_actor* each) { each->quit(); });
  }

private:
  struct owned_actor {
    std::unique_ptr<pinned_actor> actor;
    std::uint64_t serial;
  };

  pinned_actor& insert(std::unique_ptr<pinned_actor> actor) {
    pinned_actor& added = *actor;
    owned_[&added] = {std::move(actor), adoptions_++};
    return added;
  }

  std::unique_ptr<pinned_actor> release(pinned_actor& actor) {
    std::unique_lock lock{guard_};
    auto released = std::move(owned_.extract(&actor).mapped().actor);
    lock.unlock();
    actor.quit();
    return released;
  }

  void flush(bool /*more_may_follow*/) override { dismissed_.clear(); }

  void launch(pinned_actor& actor) const { actor.launch(node_.system(), node_.shared_engine()); }

  const node_context& node_;
  /// Changes only while the node is made.
  std::vector<pinned_actor*> permanent_;
  std::vector<std::unique_ptr<pinned_actor>> dismissed_;

  mutable std::mutex guard_;
  std::map<const pinned_actor*, owned_actor> owned_;
  std::uint64_t adoptions_ = 0;
  pinned_actor* adopted_once_ = nullptr;
  bool closed_ = false;
};

} // namespace tutti::detail
