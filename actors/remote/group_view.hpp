#pragma once

#include "actors/caf/compat.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/process_id.hpp"

#include <tutti/detail/actor_slot.hpp>

#include <functional>
#include <mutex>

namespace tutti::detail {

/// A member's slot in a group. A rank gives a new member its lowest free number, so an actor that
/// replaces another takes over its keys.
struct group_slot {
  process_id home;
  std::uint32_t number;

  friend auto operator<=>(const group_slot&, const group_slot&) = default;
};

/// The members of a group as this process knows them. Any thread may use it.
class group_view {
public:
  /// The destructor calls `unsubscribe` with `call_id`, if that was set.
  group_view(std::string group, actor_interface interface,
             std::function<void(std::uint64_t)> unsubscribe)
      : name(std::move(group)), wanted(std::move(interface)), unsubscribe_(std::move(unsubscribe)) {
  }
  group_view(const group_view&) = delete;
  group_view& operator=(const group_view&) = delete;
  ~group_view();

  std::size_t size() const;
  std::vector<actor_ptr> members() const;
  actor_ptr next();
  actor_ptr for_key(std::string_view key) const;

  /// Null frees the slot.
  void set(group_slot slot, actor_ptr actor);
  void remove_if(function_ref<bool(process_id home)> gone);

  const std::string name;
  const actor_interface wanted;
  /// The ID of its subscription, which the group service sets.
  std::atomic<std::uint64_t> call_id{0};

private:
  struct member {
    group_slot slot;
    actor_ptr actor;
  };

  std::function<void(std::uint64_t)> unsubscribe_;
  mutable std::mutex mutex_;
  /// Sorted by slot.
  std::vector<member> members_;
  std::size_t turn_ = 0;
};

} // namespace tutti::detail
