#pragma once

#include "runtime/base/os.hpp"
#include "transports/interface/channel.hpp"

namespace tutti::detail::tcp {

/// Starts to connect, without waiting. A local shortage is `out_of_resources`.
result<unique_fd> connect_to(const std::string& route);

/// Makes the peer see a reset, and not an orderly close.
void reset_connection(int socket);

byte_progress progress_of(int socket);

/// Why a stream has ended, from the reader's words and the `errno` of a failed write, or 0.
close_reason reason_for(const std::string& read_failure, int write_failure);

/// Sets the options of a socket that is connected, or connecting.
void tune(int socket);

/// With Nagle's algorithm, a small write waits until the one before it has been acknowledged.
void set_nagle(int socket, bool on);

/// Sends the acknowledgement that the kernel is delaying, if any, and has it delay the next.
void acknowledge_only_now(int socket);

} // namespace tutti::detail::tcp
