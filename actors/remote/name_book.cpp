#include "actors/remote/name_book.hpp"

namespace tutti::detail {

name_book::verdict name_book::add(const std::string& name, offered_actor entry) {
  entries::node_type replaced;
  const std::lock_guard lock{mutex_};
  if (closed_)
    return verdict::closed;
  const auto holder = entries_.find(name);
  if (holder != entries_.end() && holder->second.actor != entry.actor &&
      !has_exited(*holder->second.actor->get()))
    return verdict::taken;
  replaced = extract(name);
  by_actor_.emplace(entry.actor->id(), name);
  entries_.emplace(name, std::move(entry));
  return verdict::added;
}

std::optional<offered_actor> name_book::find(const std::string& name) const {
  const std::lock_guard lock{mutex_};
  const auto found = entries_.find(name);
  if (found == entries_.end() || has_exited(*found->second.actor->get()))
    return std::nullopt;
  return found->second;
}

void name_book::remove(const std::string& name) {
  entries::node_type removed;
  const std::lock_guard lock{mutex_};
  removed = extract(name);
}

void name_book::remove(caf::actor_id id) {
  std::vector<entries::node_type> removed;
  const std::lock_guard lock{mutex_};
  for (auto next = by_actor_.lower_bound({id, ""}); next != by_actor_.end() && next->first == id;)
    removed.push_back(extract((next++)->second));
}

void name_book::close() {
  entries removed;
  const std::lock_guard lock{mutex_};
  closed_ = true;
  by_actor_.clear();
  removed.swap(entries_);
}

name_book::entries::node_type name_book::extract(const std::string& name) {
  auto found = entries_.extract(name);
  if (found)
    by_actor_.erase({found.mapped().actor->id(), found.key()});
  return found;
}

} // namespace tutti::detail
