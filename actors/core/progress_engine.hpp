#pragma once

#include "runtime/progress/driver.hpp"

namespace tutti::detail {

/// A poller with its driver. Shared, since a CAF handle may outlive the node and still post.
struct progress_engine {
  /// `time` must outlive the result.
  static result<std::shared_ptr<progress_engine>> make(const clock& time, idle_policy idle) {
    auto loop = poller::make(time);
    if (!loop)
      return tl::unexpected{loop.error()};
    return driver::make(**loop, idle).map([&](std::unique_ptr<driver> threads) {
      return std::make_shared<progress_engine>(
          progress_engine{std::move(*loop), std::move(threads)});
    });
  }

  std::unique_ptr<poller> loop;
  std::unique_ptr<driver> threads;
};

} // namespace tutti::detail
