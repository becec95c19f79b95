#include "actors/remote/name_registry.hpp"

namespace tutti::detail {

name_registry::outcome name_registry::add(const std::string& name, offered_actor entry) {
  entries::node_type replaced;
  const std::lock_guard lock{mutex_};
  if (closed_)
    return outcome::closed;
  const auto holder = entries_.find(name);
  if (holder != entries_.end() && holder->second.actor != entry.actor &&
      !has_exited(*holder->second.actor->get()))
    return outcome::taken;
  replaced = extract(name);
  by_actor_.emplace(entry.actor->id(), name);
  entries_.emplace(name, std::move(entry));
  return outcome::added;
}

std::optional<offered_actor> name_registry::find(const std::string& name) const {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(name);
  if (found == entries_.end() || has_exited(*found->second.actor->get()))
    return std::nullopt;
  return found->second;
}

void name_registry::remove(const std::string& name) {
  entries::node_type removed;
  const std::lock_guard lock{mutex_};
  removed = extract(name);
}

void name_registry::remove(caf::actor_id id) {
  std::vector<entries::node_type> removed;
  const std::lock_guard lock{mutex_};
  for (auto next = by_actor_.lower_bound({id, ""}); next != by_actor_.end() && next->first == id;)
    removed.push_back(extract((next++)->second));
}

void name_registry::close() {
  entries removed;
  const std::lock_guard lock{mutex_};
  closed_ = true;
  by_actor_.clear();
  removed.swap(entries_);
}

name_registry::entries::node_type name_registry::extract(const std::string& name) {
  auto found = entries_.extract(name);
  if (found)
    by_actor_.erase({found.mapped().actor->id(), found.key()});
  return found;
}

} // namespace tutti::detail
