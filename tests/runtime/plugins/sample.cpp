#include "sample.hpp"

#include <tutti/plugin.hpp>

constexpr sample_table sample{[](int value) { return 2 * value; }};

TUTTI_PLUGIN(sample);
