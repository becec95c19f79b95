#pragma once

#include "runtime/base/clock.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <list>
#include <map>
#include <optional>

namespace tutti::test {

/// What lies outside a job of entities: a store of counters that honours fencing tokens, and a
/// witness of all owners and calls. Every breach is a GoogleTest failure.
class entity_ledger {
public:
  /// A living activation.
  struct owner {
    std::string key;
    std::string process;
    /// Whether its process runs and holds a lease.
    std::function<bool()> may_act;
  };

  using owner_place = std::list<owner>::iterator;

  /// One request, from its first sending to its answer.
  struct call {
    std::string key;
    /// Empty for a read.
    std::string id;
    /// The highest count that anybody had been told when it began.
    std::int32_t floor = 0;
  };

  // -- Owners -------------------------------------------------------------------------------------

  owner_place add_owner(owner next, std::uint64_t token) {
    record& of = records_[next.key];
    EXPECT_TRUE(!next.may_act() || token > of.token)
        << "a token of " << next.key << " has not risen";
    ++activations;
    owners_.push_front(std::move(next));
    check_owners();
    return owners_.begin();
  }

  void remove_owner(owner_place ended) { owners_.erase(ended); }

  void check_owners() {
    for (auto one = owners_.begin(); one != owners_.end() && !breached_; ++one)
      for (auto other = std::next(one); other != owners_.end(); ++other)
        if (one->key == other->key && one->may_act() && other->may_act()) {
          breached_ = true;
          ADD_FAILURE() << "two active owners of " << one->key << ": " << one->process << " and "
                        << other->process;
        }
  }

  // -- The store ----------------------------------------------------------------------------------

  /// The IDs of the additions so far, unless a higher token has been seen.
  std::optional<std::vector<std::string>> load(const std::string& key, std::uint64_t token) {
    record& of = records_[key];
    if (token <= of.token)
      return ++fenced, std::nullopt;
    of.token = token;
    return of.additions;
  }

  bool append(const std::string& key, std::uint64_t token, const std::string& id) {
    record& of = records_[key];
    if (token != of.token)
      return ++fenced, false;
    EXPECT_EQ(std::ranges::count(of.additions, id), 0) << "a write to " << key << " is doubled";
    of.additions.push_back(id);
    return true;
  }

  // -- Calls --------------------------------------------------------------------------------------

  call begin(const std::string& key, bool adds) {
    return {key, adds ? std::to_string(++last_id_) : "", records_[key].told};
  }

  // The history is linearisable if each addition takes effect at its place in the store, and each
  // read just after the addition whose count it got. That holds if no call gets a count that does
  // not exist yet, or an older one than was told before it began.
  void end(const call& ended, std::int32_t count) {
    record& of = records_[ended.key];
    ++answers;
    ASSERT_LE(count, std::ssize(of.additions))
        << "an acknowledged write to " << ended.key << " is lost";
    EXPECT_GE(count, ended.floor + (ended.id.empty() ? 0 : 1))
        << "the history of " << ended.key << " is not linearisable";
    EXPECT_TRUE(ended.id.empty() || (count > 0 && of.additions[count - 1] == ended.id))
        << "an acknowledged write to " << ended.key << " is lost";
    of.told = std::max(of.told, count);
  }

  std::uint64_t activations = 0;
  std::uint64_t answers = 0;
  std::uint64_t fenced = 0;

private:
  struct record {
    std::uint64_t token = 0;
    std::vector<std::string> additions;
    std::int32_t told = 0;
  };

  std::map<std::string, record> records_;
  std::list<owner> owners_;
  std::uint64_t last_id_ = 100'000;
  bool breached_ = false;
};

} // namespace tutti::test
