#pragma once

#include "runtime/settings/config.hpp"
#include "transports/interface/transport.hpp"

namespace tutti::detail::tcp {

result<std::unique_ptr<transport>> open(poller& owner, const config& values, reach extent,
                                        std::string_view secret);

/// A transport that does not listen, and whose connections are all inside TLS.
result<std::unique_ptr<transport>> open_to_dial(poller& owner, std::string_view secret);

std::string describe(const config& values);

} // namespace tutti::detail::tcp
