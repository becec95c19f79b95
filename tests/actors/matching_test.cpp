// Matching against plain lists that are searched from the front.

#include "support/sim_cluster.hpp"

#include <rapidcheck/gtest.h>

#include <deque>
#include <list>
#include <random>

namespace tutti::test {
namespace {

using namespace detail;

bool fits(const envelope& receive, const envelope& message) {
  return receive.context == message.context &&
         (receive.peer == envelope::any_peer || receive.peer == message.peer) &&
         (receive.tag == envelope::any_tag || receive.tag == message.tag);
}

template <class Entry, class Predicate>
Entry* first_of(std::list<Entry>& model, Predicate wanted) {
  const auto found = std::ranges::find_if(model, wanted);
  return found != model.end() ? &*found : nullptr;
}

template <class Entry, class Index>
void remove_from_both(Entry& entry, Index& index, std::list<Entry>& model) {
  index.remove(entry);
  model.remove_if([&](const Entry& each) { return &each == &entry; });
}

// Each number is one event: a message, a receive, or the removal of one of either.
RC_GTEST_PROP(matching, indexes_find_what_plain_lists_do, ()) {
  const auto events = *rc::gen::scale(4, rc::gen::container<std::vector<unsigned>>(
                                             rc::gen::resize(100, rc::gen::inRange(0U, 1U << 16))));
  std::list<posted_entry> receives;
  std::list<waiting_entry> messages;
  posted_index posted;
  waiting_index waiting;
  std::uint64_t serial = 0;
  const auto numbered = [&](posted_entry& receive) -> posted_entry& {
    receive.id = ++serial;
    return receive;
  };
  for (const unsigned event : events) {
    const envelope exact{static_cast<context_id>(event >> 3 & 1),
                         static_cast<process_id>((event >> 4 & 15) % 3), (event >> 8 & 15) % 3};
    const auto filter = exact.widened(event >> 12 & 3);
    if (event % 8 < 3) {
      auto* taker = first_of(receives, [&](auto& each) { return fits(each.address, exact); });
      RC_ASSERT(posted.find(exact) == taker);
      if (taker != nullptr) {
        remove_from_both(*taker, posted, receives);
      } else {
        messages.emplace_back().address = exact;
        waiting.add(messages.back());
      }
    } else if (event % 8 < 6) {
      auto* found = first_of(messages, [&](auto& each) { return fits(filter, each.address); });
      RC_ASSERT(waiting.find(filter) == found);
      if (found != nullptr)
        remove_from_both(*found, waiting, messages);
      else
        posted.add(numbered(receives.emplace_back(filter)));
    } else if (event % 8 == 6 && !receives.empty()) {
      remove_from_both(*std::next(receives.begin(), event / 8 % receives.size()), posted, receives);
    } else if (!messages.empty()) {
      remove_from_both(*std::next(messages.begin(), event / 8 % messages.size()), waiting,
                       messages);
    }
  }
}

/// Random sends, receives and cancels between real actors, with so little credit that all protocols
/// come up. With one sender the outcome does not depend on timing: in the order of posting, each
/// receive gets the first message left that fits.
class random_traffic {
public:
  explicit random_traffic(std::uint64_t seed)
      : random_(seed), cluster_(ranks, {.seed = seed}, tiny_pool()) {}

  void run() {
    // Sometimes the sender is far ahead, sometimes the receiver.
    for (int phase = 0; phase < 6; ++phase) {
      const auto send_share = random_() % 100;
      for (int i = 0; i < 120; ++i) {
        random_() % 100 < send_share ? send() : receive();
        if (random_() % 8 == 0)
          cancel_one();
        for (auto steps = random_() % 3; steps > 0; --steps)
          cluster_.step();
      }
    }
    for (int i = 0; i < 10; ++i)
      cluster_.settle();
    check();
    for (auto& each : sends_)
      each.pending.cancel();
    for (auto& each : sends_)
      (void)cluster_.finish(each.pending);
  }

  std::uint64_t times_starved() { return cluster_.endpoint_counter(1, 0, "times_starved"); }

private:
  // Idle ranks make each one's share of the credit smaller.
  static constexpr int ranks = 8;
  static constexpr std::size_t largest = 40'000;

  struct sent {
    tag label;
    bytes data;
    request<void> pending;
    bool taken = false;
  };

  struct posted {
    tag_filter label;
    bytes data;
    request<status> pending;
  };

  tag random_tag() { return tag{static_cast<std::uint32_t>(random_() % 64 >> random_() % 4)}; }

  void send() {
    const auto size = 8 + (random_() % (largest - 8) >> random_() % 10);
    sent& made = sends_.emplace_back(sent{random_tag(), pattern(size, sends_.size())});
    made.pending = random_() % 8 == 0 ? cluster_[1].send_synchronous(0, made.label, made.data)
                                      : cluster_[1].send(0, made.label, made.data);
  }

  void receive() {
    const auto label = random_() % 8 == 0 ? tag_filter{any_tag} : random_tag();
    posted& made = receives_.emplace_back(posted{label, bytes(largest)});
    made.pending =
        cluster_[0].receive(random_() % 2 == 0 ? source_filter{any_source} : 1, label, made.data);
  }

  void cancel_one() {
    const auto recent = [&](auto& all) -> auto& {
      return all[all.size() - 1 - random_() % std::min<std::size_t>(all.size(), 10)].pending;
    };
    if (random_() % 2 == 0 && !sends_.empty())
      recent(sends_).cancel();
    else if (!receives_.empty())
      recent(receives_).cancel();
  }

  template <class T>
  static bool was_cancelled(request<T>& pending) {
    return pending.ended() && failed(pending.wait(), errc::cancelled);
  }

  void check() {
    for (posted& each : receives_) {
      if (was_cancelled(each.pending))
        continue;
      const auto due = std::ranges::find_if(sends_, [&](sent& message) {
        return !message.taken && !was_cancelled(message.pending) &&
               (each.label.is_any() || each.label.only() == message.label);
      });
      ASSERT_EQ(each.pending.ended(), due != sends_.end());
      if (due == sends_.end())
        continue;
      due->taken = true;
      const auto got = each.pending.wait();
      ASSERT_OK(got);
      ASSERT_EQ(got->tag, due->label);
      ASSERT_TRUE(same(std::span{each.data}.first(got->size.value()), due->data));
      ASSERT_TRUE(due->pending.ended());
    }
  }

  std::mt19937_64 random_;
  sim_cluster cluster_;
  std::deque<sent> sends_;
  std::deque<posted> receives_;
};

TEST(matching, real_actors_agree_with_the_model_through_cancels_and_starvation) {
  std::uint64_t starved = 0;
  for (std::uint64_t seed = 1; seed <= 30 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    random_traffic traffic{seed};
    traffic.run();
    starved += traffic.times_starved();
  }
  EXPECT_GT(starved, 30U);
}

} // namespace
} // namespace tutti::test
