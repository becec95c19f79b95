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

} // namespace tutti::test
