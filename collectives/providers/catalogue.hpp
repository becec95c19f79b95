#pragma once

#include "collectives/engine/provider.hpp"
#include "runtime/settings/config.hpp"

namespace tutti::detail {

class message_stage;

/// Plans any call as one schedule of point-to-point messages.
void plan_flat(message_stage& stage, const config& values, const collective& call, route& way);

// Each returns null to decline the communicator.
std::unique_ptr<provider> make_shared_provider(communicator_actor& home, const hosts& where);
std::unique_ptr<provider> make_hierarchical_provider(communicator_actor& home, const hosts& where);
std::unique_ptr<provider> make_offload_provider(communicator_actor& home, const hosts& where);

/// Whether the result must have the bits that the standard grouping of the ranks gives.
inline bool must_reproduce(const config& values, const collective& call) {
  return values.reproducible && call.how.order_matters();
}

} // namespace tutti::detail
