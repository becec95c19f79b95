// The calls by which a host's event loop drives a node.

#include "actors/node/poller_assembly.hpp"

namespace tutti {

result<int> node::descriptor() const {
  return core_->threads().host_descriptor();
}

std::chrono::steady_clock::time_point node::step() const {
  return core_->threads().step_for_host();
}

} // namespace tutti
