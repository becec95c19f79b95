#pragma once

#include "runtime/settings/config.hpp"
#include "transports/interface/transport.hpp"

namespace tutti::detail::tcp {

result<std::unique_ptr<transport>> open(poller& owner, const config& values, reach extent,
                                        std::string_view secret);

std::string describe(const config& values);

} // namespace tutti::detail::tcp
