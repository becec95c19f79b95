#pragma once

#include <array>
#include <string_view>

namespace tutti::detail {

using proof = std::array<unsigned char, 32>;

/// The HMAC-SHA-256 of `text` under the job's secret. The handshake, a fabric's control socket and
/// the key of TLS each begin their text differently, so that no proof can stand for another.
proof sign(std::string_view secret, std::string_view text);

/// Compares in constant time.
bool same_proof(const proof& a, const proof& b);

} // namespace tutti::detail
