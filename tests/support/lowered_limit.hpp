#pragma once

#include <gtest/gtest.h>

#include <sys/resource.h>

namespace tutti::test {

/// Lowers a limit of this process while it lives.
class lowered_limit {
public:
  lowered_limit(int resource, rlim_t value) : resource_(resource) {
    ::getrlimit(resource, &usual_);
    const rlimit lower{value, usual_.rlim_max};
    EXPECT_EQ(::setrlimit(resource, &lower), 0);
  }
  lowered_limit(const lowered_limit&) = delete;
  lowered_limit& operator=(const lowered_limit&) = delete;
  ~lowered_limit() { ::setrlimit(resource_, &usual_); }

private:
  int resource_;
  rlimit usual_{};
};

/// Raises the limit on descriptors, and returns whether it is enough for so many simulated nodes.
/// Each of those has a poller, with real descriptors.
inline bool allow_descriptors_for(int nodes) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  return ::setrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur > 4U * nodes;
}

} // namespace tutti::test
