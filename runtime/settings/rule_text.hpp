#pragma once

#include "runtime/settings/collective_rules.hpp"
#include "runtime/settings/setting_text.hpp"

#include <vector>

// How rules for collectives are spelt: commas between rules, colons between a rule's fields, and
// "none" for no rule.

namespace tutti::detail {

/// Each is `collective:algorithm[:least size[:least ranks]]`.
parsed<std::vector<algorithm_rule>> parse_algorithm_rules(std::string_view text);
std::string print_algorithm_rules(const std::vector<algorithm_rule>& rules);

/// Each is `provider:off`, `provider:off:collective` or `provider:least_ranks:count`.
parsed<provider_rules> parse_provider_rules(std::string_view text);
std::string print_provider_rules(const provider_rules& rules);

} // namespace tutti::detail
