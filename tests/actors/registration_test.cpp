// Which of a node's memory a transport may keep registered.

#include "support/sim_cluster.hpp"

namespace tutti::test {
namespace {

TEST(a_shared_buffer, keeps_its_registration_until_its_pages_are_freed) {
  sim_cluster job{1};
  auto data = job.node(0).try_allocate(byte_count{1 << 20}).value();
  job.settle();
  auto* const listed = job.core(0).loop().lasting_ranges().covering({data.data(), data.size()});
  ASSERT_NE(listed, nullptr);
  const std::weak_ptr registration = listed->registrations[&job] = std::make_shared<int>();
  const auto is_dropped = [&] { return registration.expired(); };
  EXPECT_FALSE(job.run_until(is_dropped, std::chrono::seconds{5}));
  data = {};
  EXPECT_TRUE(job.run_until(is_dropped, std::chrono::seconds{5}));
}

} // namespace
} // namespace tutti::test
