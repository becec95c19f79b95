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

  outcome add(const std::string& name, offered_actor entry);
  std::optional<offered_actor> find(const std::string& name) const;
  void remove(const std::string& name);
  void remove(caf::actor_id id);
  void close();

private:
  using entries = std::map<std::string, offered_actor>;

  entries::node_type extract(const std::string& name);

  mutable std::mutex mutex_;
  entries entries_;
  std::set<std::pair<caf::actor_id, std::string>> by_actor_;
  bool closed_ = false;
};

} // namespace tutti::detail
