#include "transports/handshake/secret_proof.hpp"

#include "runtime/base/failure.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

namespace tutti::detail {

proof sign(std::string_view secret, std::string_view text) {
  proof mac{};
  const auto* made =
      ::HMAC(::EVP_sha256(), secret.empty() ? "" : secret.data(), static_cast<int>(secret.size()),
             reinterpret_cast<const unsigned char*>(text.data()), text.size(), mac.data(), nullptr);
  TUTTI_ASSERT(made != nullptr);
  return mac;
}

bool same_proof(const proof& a, const proof& b) {
  return ::CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

} // namespace tutti::detail
