#pragma once

#include "transports/catalogue/catalogue.hpp"

namespace tutti::detail::shm {

result<std::unique_ptr<transport>> open(poller& owner, const config& values, reach extent);

std::string describe(const config& values);

} // namespace tutti::detail::shm
