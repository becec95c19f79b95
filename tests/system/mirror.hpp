#pragma once

#include "system/job.hpp"

#include <tutti/remote.hpp>

#include <caf/all.hpp>

namespace tutti::test {

using namespace std::chrono_literals;

/// Short, but long enough for ranks that crowd a small machine.
#ifdef TUTTI_SANITIZED
inline constexpr const char* short_liveness = "3s";
#else
inline constexpr const char* short_liveness = "1500ms";
#endif

/// Answers a text with its reverse, and `open_atom` never.
class mirror : public caf::event_based_actor {
public:
  explicit mirror(caf::actor_config& config) : event_based_actor(config) {}

  caf::behavior make_behavior() override {
    return {[](const std::string& text) { return std::string{text.rbegin(), text.rend()}; },
            [this](caf::open_atom) { unanswered_.push_back(make_response_promise()); },
            [this](caf::close_atom) { quit(); }};
  }

  // A promise keeps its actor alive.
  void on_exit() override { unanswered_.clear(); }

private:
  std::vector<caf::response_promise> unanswered_;
};

/// Publishes a mirror, and returns those of all ranks.
inline std::vector<caf::actor> meet_mirrors(const node& self) {
  EXPECT_OK(self.publish("mirror", self.system().spawn<mirror>()));
  std::vector<caf::actor> all;
  all.reserve(self.size());
  for (int i = 0; i < self.size(); ++i)
    all.push_back(self.lookup(i, "mirror").wait().value());
  return all;
}

/// The error that the request ends with, if any.
template <class Pending>
caf::error outcome_of(Pending&& pending, const std::string& due) {
  caf::error failure;
  pending.receive([&](const std::string& answer) { EXPECT_TRUE(answer == due); },
                  [&](const caf::error& why) { failure = why; });
  return failure;
}

} // namespace tutti::test
