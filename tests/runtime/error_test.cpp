#include "runtime/base/os.hpp"

#include <tutti/error.hpp>

#include <gtest/gtest.h>

using namespace tutti;

TEST(error, tells_the_operation_the_cause_and_the_rank) {
  const error why{errc::peer_died, "receive from rank 3 (host b)", "peer died", rank{3}};
  EXPECT_EQ(why.message(), "receive from rank 3 (host b): peer died");
  EXPECT_EQ(why.code(), errc::peer_died);
  EXPECT_EQ(why.peer(), rank{3});
}

TEST(error, of_a_system_call_has_the_systems_words) {
  EXPECT_EQ(detail::os_failure("open a socket", EACCES).value().message(),
            "open a socket: Permission denied");
}

TEST(error, is_what_value_throws) {
  try {
    result<int>{detail::os_failure("open a socket", EACCES)}.value();
    FAIL();
  } catch (const std::exception& thrown) {
    EXPECT_STREQ(thrown.what(), "open a socket: Permission denied");
  }
}

TEST(deadline, too_long_to_count_is_never) {
  EXPECT_TRUE(within(std::chrono::hours::max()).never());
  EXPECT_EQ(within(std::chrono::seconds{2}).limit(), std::chrono::seconds{2});
}
