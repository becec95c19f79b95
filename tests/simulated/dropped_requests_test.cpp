#include <tutti/testing.hpp>

#include <caf/all.hpp>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

struct requests_that_are_dropped : testing::fixture {};

TEST_F(requests_that_are_dropped, fail_once_there_are_too_many_to_remember) {
  constexpr int count = 1100;
  testing::cluster& job = start(2);
  ASSERT_TRUE(job.node(1).publish("mute", job.system(1).spawn([](caf::event_based_actor* self) {
    return caf::behavior{[self](int) { (void)self->make_response_promise(); }};
  })));
  const auto mute = job.node(0).lookup(1, "mute").wait().value();
  const auto failed = std::make_shared<int>(0);
  job.system(0).spawn([=](caf::event_based_actor* self) {
    for (int i = 0; i < count; ++i)
      self->request(mute, caf::infinite, i).then([] {}, [failed](caf::error&) { ++*failed; });
  });
  EXPECT_TRUE(job.run_until([&] { return *failed == count; }, 5s)) << *failed;
}

} // namespace
} // namespace tutti::test
