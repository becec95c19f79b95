#pragma once

#include "support/sim_cluster.hpp"

#include <tutti/window.hpp>

#include <list>

namespace tutti::test {

/// How rank 0 reaches a window of rank 1.
struct access_path {
  const char* name;
  bool allocated;
  const char* hosts;
  bool native;
};

inline constexpr access_path mapped{"mapped", true, "aab", false};
inline constexpr access_path native{"native", false, "abc", true};
inline constexpr access_path served{"served", false, "aab", false};

/// Keeps the windows until the nodes have stopped, since a wait would step only one of them.
struct window_store {
  std::list<bytes> memories;
  std::list<window> windows;
};

/// Three simulated ranks, of which rank 1 has windows.
struct window_rig : window_store, sim_cluster {
  explicit window_rig(const access_path& chosen, std::uint64_t seed = 1)
      : sim_cluster(3, {.seed = seed, .native_access = chosen.native}, {}, chosen.hosts),
        how(chosen) {}

  window& open(std::size_t size) {
    return windows.emplace_back(how.allocated
                                    ? window::allocate(node(1), byte_count{size}).value()
                                    : window::expose(node(1), memories.emplace_back(size)).value());
  }

  /// A handle that is already attached.
  remote_window attach(const window& target, int from = 0) {
    remote_window handle{node(from), target.key()};
    EXPECT_OK(finish(handle.get(0, bytes{})));
    return handle;
  }

  access_path how;
};

struct by_every_path : testing::TestWithParam<access_path> {
  static std::string name_of(const testing::TestParamInfo<access_path>& each) {
    return each.param.name;
  }
};

#define TUTTI_BY_EVERY_PATH(suite)                                                                 \
  struct suite : by_every_path {};                                                                 \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(mapped, native, served), suite::name_of)

} // namespace tutti::test
