#pragma once

#include "support/checks.hpp"

#include <tutti/testing.hpp>

#include <caf/all.hpp>
#include <gmock/gmock.h>

#include <numeric>

namespace tutti::test {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

#if TUTTI_CAF_1
template <class Answer, class... Question>
using call = caf::result<Answer>(Question...);
#else
template <class Answer, class... Question>
using call = typename caf::replies_to<Question...>::template with<Answer>;
#endif

using counter = caf::typed_actor<call<int, caf::add_atom, int>>;
using newer_counter = counter::extend<call<int, caf::get_atom>>;
using greeter = caf::typed_actor<call<std::string, std::string>>;

inline counter::behavior_type make_counter(const activation&) {
  return {[total = 0](caf::add_atom, int amount) mutable { return total += amount; }};
}

/// What all entities of a test have done, wherever they ran.
struct journal {
  struct start {
    std::string key;
    int rank;
    std::uint64_t token;
  };

  std::vector<start> starts;
  std::map<std::string, int> alive;
  std::map<std::string, std::vector<int>> heard;
};

/// Adds, and hands its total over. `get` tells its rank, and a bare number goes into the journal.
inline auto journalled(const std::shared_ptr<journal>& log, int rank) {
  struct life {
    ~life() {
      given.hand_over(std::to_string(total));
      --log->alive[given.key];
    }
    std::shared_ptr<journal> log;
    activation given;
    int total;
  };
  return [=](caf::event_based_actor* self, const activation& given) -> caf::behavior {
    log->starts.push_back({given.key, rank, given.token});
    ++log->alive[given.key];
    const auto own = std::make_shared<life>(log, given, std::stoi(given.state.value_or("0")));
    return {[own](caf::add_atom, int amount) { return own->total += amount; },
            [rank](caf::get_atom) { return rank; },
            [own](int number) { own->log->heard[own->given.key].push_back(number); },
            [self](caf::close_atom) { self->quit(); }};
  };
}

/// What a subscriber has got.
struct inbox {
  std::vector<int> numbers;
  std::vector<topic_notice> notices;
};

inline caf::behavior listener(const std::shared_ptr<inbox>& got) {
  return {[got](int number) { got->numbers.push_back(number); },
          [got](const topic_notice& notice) { got->notices.push_back(notice); }};
}

/// Takes no message until it has waited for that long.
inline caf::behavior late_listener(caf::event_based_actor* self, const std::shared_ptr<inbox>& got,
                                   std::chrono::milliseconds delay) {
  const auto silent = self->spawn<caf::linked>([](caf::event_based_actor* own) -> caf::behavior {
    return {[own, kept = std::vector<caf::response_promise>{}](caf::get_atom) mutable {
      return kept.emplace_back(own->make_response_promise());
    }};
  });
  self->request(silent, delay, caf::get_atom_v).await([] {}, [](const caf::error&) {});
  return listener(got);
}

inline std::vector<int> numbers_up_to(int end, int first = 0) {
  std::vector<int> all(end - first);
  std::iota(all.begin(), all.end(), first);
  return all;
}

template <class Answer>
std::string failure_of(const caf::expected<Answer>& got) {
  return got ? "no failure" : to_string(got.error());
}

inline std::uint64_t counter_of(const node& member, const std::string& part,
                                const std::string& name) {
  std::uint64_t sum = 0;
  for (const auto all = member.counters().wait().value(); const counter_set& each : all)
    sum += each.part == part ? each.values.at(name) : 0;
  return sum;
}

/// A job whose members each offer the entities "counter".
struct with_entities : testing::fixture {
  entity_set<> offer(node& member, const placement_options& options = {.shards = 12}) {
    return cluster::of(member)
        .entities("counter", journalled(log, member.rank().value()), options)
        .wait()
        .value();
  }

  testing::cluster& start_offering(int nodes, const placement_options& options = {.shards = 12}) {
    testing::cluster& job = start(nodes);
    for (int i = 0; i < nodes; ++i)
      sets.push_back(offer(job.node(i), options));
    job.run_for(100ms);
    return job;
  }

  const std::shared_ptr<journal> log = std::make_shared<journal>();
  std::vector<entity_set<>> sets;
};

} // namespace tutti::test
