#pragma once

#include "actors/caf/compat.hpp"
#include "runtime/base/function_ref.hpp"
#include "runtime/base/process_id.hpp"
#include "transports/directory/member_record.hpp"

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

  // Rendezvous hashing: each slot has a score for the key, and the highest wins.
  actor_ptr for_key(std::string_view key) const {
    const auto hash = static_cast<std::uint64_t>(host_id_of(key));
    const auto score = [hash](const member& each) {
      return mixed(hash ^ mixed(index_of(each.slot.home) << 32 | each.slot.number));
    };
    const std::lock_guard lock{mutex_};
    const auto winner = std::ranges::max_element(members_, {}, score);
    return winner != members_.end() ? winner->actor : nullptr;
  }

  // These two drop handles outside the lock, since that may run users' code.

  /// Null frees the slot.
  void set(group_slot slot, actor_ptr actor) {
    const std::lock_guard lock{mutex_};
    auto at = std::ranges::lower_bound(members_, slot, {}, &member::slot);
    if (at == members_.end() || at->slot != slot)
      at = members_.insert(at, {slot, nullptr});
    at->actor.swap(actor);
    if (!at->actor)
      members_.erase(at);
  }

  void remove_if(function_ref<bool(process_id home)> gone) {
    std::vector<member> before;
    const std::lock_guard lock{mutex_};
    before = members_;
    std::erase_if(members_, [&](const member& each) { return gone(each.slot.home); });
  }

  const std::string name;
  const actor_interface wanted;
  /// The ID of its subscription, which the group service sets.
  std::atomic<std::uint64_t> call_id{0};

private:
  // Every rank must get the same numbers, which `std::hash` does not promise. So a key is hashed as
  // a host's identity is, and this is the finaliser of SplitMix64.
  static std::uint64_t mixed(std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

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
