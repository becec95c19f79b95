#pragma once

// The shards as one store, which keeps each key on two ranks.

#include "shard.hpp"

#include <tutti/tutti.hpp>

#include <optional>
#include <thread>

namespace kv {

inline constexpr std::size_t shards_per_rank = 2;

/// A job has one store at a time, so nobody else changes the shards. A method throws a `caf::error`
/// if a shard fails. Then call `await_change`, and try again.
class store {
public:
  store(caf::actor_system& system, tutti::group<shard> shards)
      : self_(system), group_(std::move(shards)) {}

  void put(const std::string& key, const std::string& value) {
    for (const shard& each : replicas_of(key))
      ask<caf::ok_atom>(each, caf::put_atom_v, key, value);
  }

  std::optional<std::string> get(const std::string& key) { return get(replicas_of(key)[0], key); }

  void erase(const std::string& key) {
    for (const shard& each : replicas_of(key))
      ask<bool>(each, caf::delete_atom_v, key);
  }

  /// The number of keys in each shard, copies included.
  std::vector<std::uint64_t> counts() {
    std::vector<std::uint64_t> all;
    for (const shard& each : shards_)
      all.push_back(ask<std::uint64_t>(each, caf::get_atom_v));
    return all;
  }

  /// If shards have come or gone, moves every key to the two shards that should now hold it.
  void rebalance() {
    if (balanced_ && shards_ == group_.members())
      return;
    balanced_ = false;
    shards_ = group_.members();
    if (shards_.empty())
      throw std::runtime_error{"the other ranks have gone on without this one"};
    for (const shard& each : shards_) {
      for (std::string key; !(key = ask<std::string>(each, caf::forward_atom_v, key)).empty();) {
        put(key, get(each, key).value());
        if (std::ranges::count(replicas_of(key), each) == 0)
          ask<bool>(each, caf::delete_atom_v, key);
      }
    }
    balanced_ = true;
  }

  /// Waits for the group to hear of a death, which it does a moment after a request has failed.
  /// Returns false if its members stay the same, so that the failure had another cause.
  bool await_change() const {
    for (int waited = 0; waited < 1000 && shards_ == group_.members(); ++waited)
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    return shards_ != group_.members();
  }

private:
  /// Longer than it takes to find a frozen rank dead.
  static constexpr std::chrono::seconds request_timeout{30};

  /// The key's owner, and the shard with the same index on the next rank.
  std::array<shard, 2> replicas_of(const std::string& key) const {
    const shard owner = group_.for_key(key);
    const auto position = std::ranges::find(shards_, owner);
    if (position == shards_.end() || shards_ != group_.members())
      throw caf::make_error(caf::sec::request_receiver_down);
    return {owner, shards_[(position - shards_.begin() + shards_per_rank) % shards_.size()]};
  }

  std::optional<std::string> get(const shard& from, const std::string& key) {
    try {
      return ask<std::string>(from, caf::get_atom_v, key);
    } catch (const caf::error& why) {
      if (why != no_such_key)
        throw;
      return std::nullopt;
    }
  }

  template <class Answer, class... Question>
  Answer ask(const shard& receiver, const Question&... question) {
    Answer answer{};
    caf::error failure;
    self_->request(receiver, request_timeout, question...)
        .receive([&](const Answer& given) { answer = given; },
                 [&](const caf::error& why) { failure = why; });
    if (failure)
      throw caf::error{std::move(failure)};
    return answer;
  }

  caf::scoped_actor self_;
  tutti::group<shard> group_;
  /// The group's members as they were at the last `rebalance`.
  std::vector<shard> shards_;
  bool balanced_ = false;
};

} // namespace kv
