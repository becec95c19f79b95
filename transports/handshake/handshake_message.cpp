#include "transports/handshake/handshake_message.hpp"

#include "runtime/base/byte_io.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/os.hpp"

#include <fmt/core.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <cstring>

namespace tutti::detail {

std::optional<handshake_message> handshake_message::parse(std::uint8_t kind,
                                                          std::span<const std::byte> payload) {
  using enum handshake_step;
  handshake_message said{.step = static_cast<handshake_step>(kind)};
  byte_reader in{payload};
  const bool has_hello = said.step == greeting || said.step == reply;
  const bool has_mac = said.step == reply || said.step == proof;
  if (said.step < greeting || said.step > severed || (has_hello && !in.plain(said.hello)) ||
      (has_mac && !in.plain(said.mac)) || !in.rest.empty())
    return std::nullopt;
  return said;
}

greeting with_nonce(greeting base) {
  std::memcpy(base.nonce.data(), random_bytes(base.nonce.size()).data(), base.nonce.size());
  return base;
}

// A node may still answer callers while the process exits, so OpenSSL must not take itself down
// then. Only its first user can say so.
[[gnu::constructor(101)]] static void keep_openssl_until_the_end() {
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
}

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

proof prove(const std::string& secret, role prover, const greeting& dialer,
            const greeting& acceptor) {
  byte_writer<std::string> transcript;
  transcript.plain(protocol_version);
  transcript.plain(static_cast<std::uint64_t>(prover));
  transcript.plain(dialer);
  transcript.plain(acceptor);
  return sign(secret, transcript.bytes);
}

std::string disagreement(const greeting& ours, const greeting& theirs) {
  const auto differ = [](const char* name, std::uint64_t here, std::uint64_t there) {
    return fmt::format("the setting {} is {} here and {} there", name, here, there);
  };
  if (ours.slab_count != theirs.slab_count)
    return differ("slab_count", ours.slab_count, theirs.slab_count);
  if (ours.slab_size != theirs.slab_size)
    return differ("slab_size", ours.slab_size, theirs.slab_size);
  return {};
}

} // namespace tutti::detail
