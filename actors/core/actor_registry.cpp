#include "actors/core/actor_registry.hpp"

#include <algorithm>

namespace tutti::detail {

void actor_registry::launch(pinned_actor& actor) {
  actor.launch(node_.system(), node_.shared_engine());
  handles_[&actor] = actor.caf_handle();
}

void actor_registry::add_permanent(pinned_actor& actor) {
  launch(actor);
  permanent_.push_back(&actor);
}

pinned_actor& actor_registry::insert(std::unique_ptr<pinned_actor> actor) {
  pinned_actor& added = *actor;
  if (!closed_)
    launch(added);
  owned_[&added] = {std::move(actor), adoptions_++};
  return added;
}

pinned_actor& actor_registry::adopt_once(function_ref<std::unique_ptr<pinned_actor>()> make) {
  const std::lock_guard lock{guard_};
  if (adopted_once_ == nullptr)
    adopted_once_ = &insert(make());
  return *adopted_once_;
}

void actor_registry::dismiss(pinned_actor& actor) {
  actor.quit();
  const std::lock_guard lock{guard_};
  node_.loop().dispose(std::move(owned_.extract(&actor).mapped().actor));
  handles_.erase(&actor);
}

actor_handle actor_registry::handle_of(const pinned_actor& actor) const {
  const std::lock_guard lock{guard_};
  const auto found = handles_.find(&actor);
  return found != handles_.end() ? found->second : nullptr;
}

std::vector<pinned_actor*> actor_registry::adopted() const {
  const std::lock_guard lock{guard_};
  std::vector<pinned_actor*> found;
  found.reserve(owned_.size());
  for (const auto& [address, entry] : owned_)
    found.push_back(entry.actor.get());
  std::ranges::sort(found, {}, [this](pinned_actor* each) { return owned_.at(each).serial; });
  return found;
}

std::vector<pinned_actor*> actor_registry::all() const {
  auto found = adopted();
  found.insert(found.end(), permanent_.begin(), permanent_.end());
  return found;
}

void actor_registry::quit_all() {
  {
    const std::lock_guard lock{guard_};
    closed_ = true;
    handles_.clear();
  }
  for (pinned_actor* each : adopted())
    each->quit();
  std::for_each(permanent_.rbegin(), permanent_.rend(), [](pinned_actor* each) { each->quit(); });
}

} // namespace tutti::detail
