// The agreement alone, in histories that no network would give: any vote may overtake any other.

#include "collectives/recovery/consensus.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <random>
#include <set>

namespace tutti::detail {
namespace {

class assembly {
public:
  static constexpr std::size_t agreements = 3;
  static inline const std::array all_series{call_id{}, call_id{call_id::series::by_key, 7}};

  struct voter final : consensus::client {
    voter(assembly& of, voter_id index, voter_id count)
        : all(of), self(index), votes(index, count, *this) {}

    void send(voter_id to, vote text) override {
      ++all.votes_sent;
      all.events_.emplace_back([this, to, text = std::move(text), depth = all.depth + 1] {
        all.depth = depth;
        if (voter& receiver = *all.voters[to]; !receiver.gone) {
          EXPECT_TRUE(receiver.votes.on_vote(self, text));
        }
      });
    }

    void watch(voter_id neighbour) override {
      if (watched.insert(neighbour).second && all.voters[neighbour]->gone)
        all.tell(*this, neighbour);
    }

    void on_decided(call_id series, const agreement_value& value) override {
      decided[series].push_back(value);
      all.deepest = std::max(all.deepest, all.depth);
    }

    assembly& all;
    voter_id self;
    consensus votes;
    bool gone = false;
    std::set<voter_id> watched;
    std::map<call_id, std::vector<agreement_value>> decided;
    /// For each call, the losses that it knew of then.
    std::map<call_id, std::vector<std::vector<voter_id>>> knew;
  };

  assembly(voter_id count, std::uint64_t seed) : random(seed) {
    for (voter_id i = 0; i < count; ++i)
      voters.push_back(std::make_unique<voter>(*this, i, count));
  }

  static std::uint64_t flags_of(voter_id who, std::size_t number) {
    return ~(std::uint64_t{1} << (who + number) % 64);
  }

  void call_later(voter_id who, call_id series) {
    events_.emplace_back([series, &caller = *voters[who]] {
      if (caller.gone)
        return;
      auto& knew = caller.knew[series];
      knew.emplace_back(caller.votes.losses().begin(), caller.votes.losses().end());
      caller.votes.propose(series, {.purposes = agreement_value::to_shrink,
                                    .flags = {flags_of(caller.self, knew.size() - 1)},
                                    .offers = {{caller.self, context_id{caller.self + 1}}}});
    });
  }

  void tell(voter& who, voter_id lost) {
    events_.emplace_back([&who, lost] {
      if (!who.gone)
        who.votes.lose(std::array{lost});
    });
  }

  void remove(voter_id victim) {
    if (!std::exchange(voters[victim]->gone, true))
      for (auto& each : voters)
        if (each->watched.contains(victim) || random() % 4 == 0)
          tell(*each, victim);
  }

  bool step(bool in_order = false) {
    if (events_.empty())
      return false;
    if (!in_order)
      std::swap(events_.front(), events_[random() % events_.size()]);
    const auto next = std::move(events_.front());
    events_.pop_front();
    next();
    return true;
  }

  /// Also those that have gone must have decided the same, if anything.
  void check(call_id series) {
    std::vector<agreement_value> longest;
    for (auto& each : voters) {
      ASSERT_TRUE(each->gone || each->decided[series].size() == agreements)
          << each->self << " hangs";
      if (each->decided[series].size() > longest.size())
        longest = each->decided[series];
    }
    for (std::size_t number = 0; number < longest.size(); ++number) {
      const agreement_value& value = longest[number];
      agreement_value due{agreement_value::to_shrink, {~std::uint64_t{0}}, value.absent};
      for (auto& each : voters) {
        const auto& decided = each->decided[series];
        ASSERT_TRUE(decided.size() <= number || decided[number] == value) << each->self;
        if (std::ranges::count(value.absent, each->self) != 0) {
          ASSERT_TRUE(each->gone && decided.size() <= number) << each->self;
          continue;
        }
        due.flags[0] &= flags_of(each->self, number);
        due.offers.push_back({each->self, context_id{each->self + 1}});
        for (const voter_id lost : each->knew[series].at(number))
          ASSERT_EQ(std::ranges::count(value.absent, lost), 1);
      }
      ASSERT_EQ(value, due);
    }
  }

  std::mt19937_64 random;
  std::vector<std::unique_ptr<voter>> voters;
  std::size_t votes_sent = 0;
  /// The length of the chain of votes that led to the present one, and to any decision.
  int depth = 0;
  int deepest = 0;

private:
  std::deque<std::function<void()>> events_;
};

TEST(consensus, is_the_same_for_all_whoever_goes_and_whenever) {
  for (std::uint64_t seed = 0; seed < 1500 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const auto count = static_cast<voter_id>(seed % 10 == 0 ? 23 : 1 + seed % 9);
    assembly all{count, seed};
    for (const call_id series : assembly::all_series)
      for (std::size_t i = 0; i < count * assembly::agreements; ++i)
        all.call_later(static_cast<voter_id>(i % count), series);
    const auto rarity = count * (4 + all.random() % 30);
    for (voter_id lowest = 0; all.step();) {
      if (all.random() % rarity != 0)
        continue;
      // The root's going is the hard case, and so is that of one who has decided.
      const auto victim = all.random() % 2 == 0 ? lowest++ : all.random();
      all.remove(static_cast<voter_id>(victim % count));
    }
    for (const call_id series : assembly::all_series)
      all.check(series);
  }
}

TEST(consensus, takes_logarithmic_steps_and_a_few_votes_for_each_rank) {
  constexpr voter_id count = 1365; // The tree then has depth 5.
  assembly all{count, 1};
  for (voter_id i = 0; i < count; ++i)
    all.call_later(i, {});
  while (all.step(true))
    ;
  EXPECT_EQ(all.voters.back()->decided[{}].size(), 1U);
  EXPECT_LE(all.deepest, 4 * 5 + 1);
  EXPECT_LE(all.votes_sent, 9 * count);
}

TEST(consensus, tells_a_rank_that_is_wrongly_counted_as_gone) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    assembly all{6, seed};
    const auto outcast = static_cast<voter_id>(seed % 6);
    all.voters[(outcast + 1 + seed / 6 % 5) % 6]->votes.lose(std::array{outcast});
    for (voter_id i = 0; i < 6; ++i)
      all.call_later(i, {});
    while (all.step())
      if (all.voters[outcast]->votes.excluded())
        all.remove(outcast);
    for (auto& each : all.voters)
      if (each->self == outcast)
        EXPECT_TRUE(each->decided.empty()) << seed;
      else
        EXPECT_EQ(each->decided[{}].at(0).absent, std::vector{outcast}) << seed;
  }
}

TEST(consensus, refuses_seats_that_there_are_not) {
  assembly all{3, 1};
  consensus& votes = all.voters[0]->votes;
  EXPECT_FALSE(votes.on_vote(3, {}));
  EXPECT_FALSE(votes.on_vote(1, {.gone = {3}}));
  EXPECT_FALSE(votes.on_vote(1, {.value = {.absent = {1, 3}}}));
  EXPECT_FALSE(votes.on_vote(1, {.value = {.offers = {{3}}}}));
  EXPECT_TRUE(votes.losses().empty());
}

} // namespace
} // namespace tutti::detail
