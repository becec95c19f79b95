#pragma once

#include "transports/pair_of_ends.hpp"

namespace tutti::test {

using namespace std::chrono_literals;

struct transfer_log final : transfer_sink {
  void on_transferred(std::string_view failure) override { outcomes.emplace_back(failure); }
  std::vector<std::string> outcomes;
};

/// A pair whose far end has registered memory if it can, and exposed the same for puts.
struct with_memory : pair_of_ends {
  explicit with_memory(const std::string& name) : pair_of_ends(name) {
    if (far->native() == nullptr)
      return;
    far->expose(target);
    registered = far->native()->domain().register_memory(memory).value();
    imported = near->native()->import(registered->descriptor()).value();
  }

  void put_pattern() { EXPECT_EQ(near->put(target.key, 0, lent), send_status::posted); }

  bool pattern_lands() {
    return world.step_until([&] {
      return far_log.landed == memory.size() && near_log.sent == near->posted();
    }) && same(memory, lent);
  }

  /// Lets virtual time pass.
  bool within(duration limit, const bool& done) {
    for (duration passed{}; !done && passed < limit; passed += 10ms)
      world.step(10ms);
    return done;
  }

  std::string outcome_of(send_status status) {
    if (status == send_status::posted) {
      EXPECT_TRUE(world.step_until([&] { return !log.outcomes.empty() || near_log.closed; }));
      return near_log.closed ? near_log.cause : std::exchange(log.outcomes, {}).at(0);
    }
    return status == send_status::done ? "" : "refused";
  }

  bytes memory = pattern(4 << 20, 1);
  exposed_region target{region_key{3}, memory};
  bytes lent = pattern(memory.size(), 2);
  std::unique_ptr<registration> registered;
  std::unique_ptr<imported_memory> imported;
  transfer_log log;
};

} // namespace tutti::test
