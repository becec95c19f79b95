#pragma once

#include "actors/clients/member_finder.hpp"

#include <tutti/client.hpp>

namespace tutti::detail {

/// The secret that one of the two gives, checked as the job's own is.
result<std::string> client_secret(const std::string& secret, const std::string& file);

/// Makes a client in a job of one, and waits until a member has let it in.
result<client> start_client(const std::shared_ptr<node>& alone, const client_options& options,
                            member_finder::setup members);

} // namespace tutti::detail
