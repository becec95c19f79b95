#include "actors/remote/group_view.hpp"

namespace tutti::detail {

namespace {

// Every rank must get the same numbers, which `std::hash` does not promise. These are FNV-1a and
// the finaliser of SplitMix64.

std::uint64_t hash_of(std::string_view key) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char each : key)
    hash = (hash ^ static_cast<unsigned char>(each)) * 0x100000001b3;
  return hash;
}

std::uint64_t mixed(std::uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

} // namespace

group_view::~group_view() {
  if (call_id != 0)
    unsubscribe_(call_id);
}

std::size_t group_view::size() const {
  const std::lock_guard lock{mutex_};
  return members_.size();
}

std::vector<actor_ptr> group_view::members() const {
  const std::lock_guard lock{mutex_};
  std::vector<actor_ptr> all;
  for (const member& each : members_)
    all.push_back(each.actor);
  return all;
}

actor_ptr group_view::next() {
  const std::lock_guard lock{mutex_};
  return members_.empty() ? nullptr : members_[turn_++ % members_.size()].actor;
}

// Rendezvous hashing: each slot has a score for the key, and the highest wins.
actor_ptr group_view::for_key(std::string_view key) const {
  const auto hash = hash_of(key);
  const auto score = [hash](const member& each) {
    return mixed(hash ^ mixed(index_of(each.slot.home) << 32 | each.slot.number));
  };
  const std::lock_guard lock{mutex_};
  const auto winner = std::ranges::max_element(members_, {}, score);
  return winner != members_.end() ? winner->actor : nullptr;
}

// These two drop handles outside the lock, since that may run users' code.

void group_view::set(group_slot slot, actor_ptr actor) {
  const std::lock_guard lock{mutex_};
  auto at = std::ranges::lower_bound(members_, slot, {}, &member::slot);
  if (at == members_.end() || at->slot != slot)
    at = members_.insert(at, {slot, nullptr});
  at->actor.swap(actor);
  if (!at->actor)
    members_.erase(at);
}

void group_view::remove_if(function_ref<bool(process_id)> gone) {
  std::vector<member> before;
  const std::lock_guard lock{mutex_};
  before = members_;
  std::erase_if(members_, [&](const member& each) { return gone(each.slot.home); });
}

} // namespace tutti::detail
