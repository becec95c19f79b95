#pragma once

#include "node_core.hpp"

namespace tutti::detail {

/// Answers the processes that want to join the running job. It lives until the node has stopped.
class doorkeeper {
public:
  explicit doorkeeper(node_core& node) : node_(node) {}

  /// Takes the line of a stranger that has proved the secret.
  void take(std::unique_ptr<channel> line) { node_.loop().dispose(std::move(line)); }

private:
  node_core& node_;
};

} // namespace tutti::detail
