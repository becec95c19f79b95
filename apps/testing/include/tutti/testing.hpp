#pragma once

// The fixture for GoogleTest. It is all in this header, so the library does not need GoogleTest.

#include <tutti/testing/cluster.hpp>

#include <gtest/gtest.h>

#include <iostream>

namespace tutti::testing {

/// Gives a test a `cluster`, and says how to replay it if it fails.
class fixture : public ::testing::Test {
public:
  ~fixture() override {
    const auto* test = ::testing::UnitTest::GetInstance()->current_test_info();
    retire();
    if (HasFailure() && test != nullptr)
      std::cout << "Replay it with --gtest_filter=" << test->test_suite_name() << '.'
                << test->name() << " --gtest_random_seed=" << seed() << std::endl;
  }

protected:
  /// Starts a cluster that lives until the next `start`, or else outlives all members of the
  /// derived fixture, which may thus be handles.
  cluster& start(int nodes, const options& chosen = {}) {
    retire();
    return cluster_.emplace(nodes, seed(), chosen);
  }

  /// 1, unless GoogleTest is given `--gtest_random_seed`, or picks seeds for `--gtest_shuffle`.
  static std::uint64_t seed() {
    const bool asked = ::testing::GTEST_FLAG(shuffle) || ::testing::GTEST_FLAG(random_seed) != 0;
    return asked ? ::testing::UnitTest::GetInstance()->random_seed() : 1;
  }

private:
  void retire() {
    if (cluster_ && cluster_->hung())
      ADD_FAILURE() << "a wait did not end within wait_limit, so the nodes were stopped";
    cluster_.reset();
  }

  std::optional<cluster> cluster_;
};

} // namespace tutti::testing
