#pragma once

#include "actors/caf/compat.hpp"

#include <map>
#include <mutex>
#include <optional>

namespace tutti::detail {

/// A local actor, with the interface of the handle that it was given by.
struct offered_actor {
  actor_ptr actor;
  std::set<std::string> interface;
};

/// The names that this node has published. Any thread may use it. It drops handles outside its
/// lock, since that may run users' code.
class name_registry {
public:
  enum class outcome { added, taken, closed };

  outcome add(const std::string& name, offered_actor entry) {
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

  std::optional<offered_actor> find(const std::string& name) const {
    const std::lock_guard lock{mutex_};
    const auto found = entries_.find(name);
    if (found == entries_.end() || has_exited(*found->second.actor->get()))
      return std::nullopt;
    return found->second;
  }

  void remove(const std::string& name) {
    entries::node_type removed;
    const std::lock_guard lock{mutex_};
    removed = extract(name);
  }

  void remove(caf::actor_id id) {
    std::vector<entries::node_type> removed;
    const std::lock_guard lock{mutex_};
    for (auto next = by_actor_.lower_bound({id, ""}); next != by_actor_.end() && next->first == id;)
      removed.push_back(extract((next++)->second));
  }

  void close() {
    entries removed;
    const std::lock_guard lock{mutex_};
    closed_ = true;
    by_actor_.clear();
    removed.swap(entries_);
  }

private:
  using entries = std::map<std::string, offered_actor>;

  entries::node_type extract(const std::string& name) {
    auto found = entries_.extract(name);
    if (found)
      by_actor_.erase({found.mapped().actor->id(), found.key()});
    return found;
  }

  mutable std::mutex mutex_;
  entries entries_;
  std::set<std::pair<caf::actor_id, std::string>> by_actor_;
  bool closed_ = false;
};

} // namespace tutti::detail
