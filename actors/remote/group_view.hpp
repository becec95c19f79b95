#pragma once

#include "actors/caf/compat.hpp"
#include "actors/remote/key_ring.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/process_id.hpp"

#include <tutti/detail/promise.hpp>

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

  ~group_view() {
    if (call_id != 0)
      unsubscribe_(call_id);
  }

  std::size_t size() const {
    const std::lock_guard lock{mutex_};
    return members_.size();
  }

  std::vector<actor_ptr> members() const {
    const std::lock_guard lock{mutex_};
    std::vector<actor_ptr> all;
    for (const member& each : members_)
      all.push_back(each.actor);
    return all;
  }

  actor_ptr next() {
    const std::lock_guard lock{mutex_};
    return members_.empty() ? nullptr : members_[turn_++ % members_.size()].actor;
  }

  actor_ptr for_key(std::string_view key) {
    const std::lock_guard lock{mutex_};
    if (members_.empty())
      return nullptr;
    if (!ring_) {
      std::vector<std::uint64_t> identities;
      for (const member& each : members_)
        identities.push_back(index_of(each.slot.home) << 32 | each.slot.number);
      ring_.emplace(identities);
    }
    return members_[ring_->owner_of(key)].actor;
  }

  void when_changed(const std::vector<actor_ptr>& known, promise end) {
    const std::lock_guard lock{mutex_};
    if (!std::ranges::equal(members_, known, {}, &member::actor))
      return end.succeed();
    if (watchers_.size() == watchers_.capacity())
      std::erase_if(watchers_, [](const promise& each) { return !each.is_awaited(); });
    watchers_.push_back(std::move(end));
  }

  // These two drop handles outside the lock, since that may run users' code.

  /// Null frees the slot.
  void set(group_slot slot, actor_ptr actor) {
    const std::lock_guard lock{mutex_};
    auto at = std::ranges::lower_bound(members_, slot, {}, &member::slot);
    if (at == members_.end() || at->slot != slot)
      at = members_.insert(at, {slot, nullptr});
    at->actor.swap(actor);
    const bool differs = at->actor != actor;
    if (!at->actor)
      members_.erase(at);
    if (differs)
      note_change();
  }

  void remove_if(function_ref<bool(process_id home)> gone) {
    std::vector<member> before;
    const std::lock_guard lock{mutex_};
    before = members_;
    if (std::erase_if(members_, [&](const member& each) { return gone(each.slot.home); }) != 0)
      note_change();
  }

  const std::string name;
  const actor_interface wanted;
  /// The ID of its subscription, which the group service sets.
  std::atomic<std::uint64_t> call_id{0};

private:
  struct member {
    group_slot slot;
    actor_ptr actor;
  };

  void note_change() {
    ring_.reset();
    for (const promise& each : std::exchange(watchers_, {}))
      each.succeed();
  }

  std::function<void(std::uint64_t)> unsubscribe_;
  mutable std::mutex mutex_;
  /// Sorted by slot.
  std::vector<member> members_;
  std::size_t turn_ = 0;
  /// Made when it is first needed after a change.
  std::optional<key_ring> ring_;
  std::vector<promise> watchers_;
};

} // namespace tutti::detail
