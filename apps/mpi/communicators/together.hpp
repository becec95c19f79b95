#pragma once

#include "apps/mpi/base/errors.hpp"

#include <tutti/communicator.hpp>

#include <functional>

namespace tutti::detail::mpi {

/// Runs `step` on each rank, and is a barrier. If it has failed on any rank it fails on all, with
/// the own error or else the lowest rank's, so that no rank goes on to wait for the others.
void on_all_or_none(const communicator& ranks, const std::function<void()>& step);

} // namespace tutti::detail::mpi
