#include "actors/core/engine.hpp"

namespace tutti::detail {

result<std::shared_ptr<engine>> engine::make(const clock& time, idle_policy idle) {
  auto loop = poller::make(time);
  if (!loop)
    return tl::unexpected{loop.error()};
  auto threads = driver::make(**loop, idle);
  if (!threads)
    return tl::unexpected{threads.error()};
  return std::make_shared<engine>(engine{std::move(*loop), std::move(*threads)});
}

} // namespace tutti::detail
