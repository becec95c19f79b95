#pragma once

// The actor of the first and third tutorials. It is plain CAF, and knows nothing of Tutti.

#include <caf/all.hpp>

#include <memory>

inline caf::behavior counter() {
  const auto total = std::make_shared<int>(0);
  return {[total](caf::add_atom, int amount) { return *total += amount; },
          [total](caf::get_atom) { return *total; }};
}
