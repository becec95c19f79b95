#pragma once

// How the job goes on when ranks die.

#include <tutti/communicator.hpp>

#include <cstdio>
#include <functional>

namespace kmeans {

using attempt = tl::expected<void, std::string>;

/// Has all ranks take `step`, and again among the survivors until it has succeeded on all of them.
/// `world` then holds the survivors. Fails if the step fails though no rank was lost.
inline attempt persist(tutti::communicator& world, const std::function<attempt()>& step) {
  for (;;) {
    const attempt ours = step();
    if (!ours)
      world.revoke(); // others may be waiting for this rank
    const auto all = world.agree(ours ? 1 : 0).wait();
    if (!all)
      return tl::unexpected{all.error().message()};
    if (all->flags == 1 && all->absent.empty())
      return {};

    auto survivors = world.shrink().wait();
    if (!survivors)
      return tl::unexpected{survivors.error().message()};
    if (survivors->size() == world.size())
      return tl::unexpected{ours ? "another rank has failed" : ours.error()};
    if (survivors->rank() == 0) {
      std::printf("carrying on with %d of %d ranks\n", survivors->size(), world.size());
      std::fflush(stdout);
    }
    world = std::move(*survivors);
  }
}

} // namespace kmeans
