#include "transports/interface/handshake_message.hpp"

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
  const std::size_t hello_size = said.step == greeting || said.step == reply ? sizeof hello : 0;
  const std::size_t mac_size = said.step == reply || said.step == proof ? sizeof mac : 0;
  if (said.step < greeting || said.step > severed || payload.size() != hello_size + mac_size)
    return std::nullopt;
  if (hello_size != 0)
    std::memcpy(&said.hello, payload.data(), hello_size);
  if (mac_size != 0)
    std::memcpy(said.mac.data(), payload.data() + hello_size, mac_size);
  return said;
}

greeting with_nonce(greeting base) {
  std::memcpy(base.nonce.data(), random_bytes(base.nonce.size()).data(), base.nonce.size());
  return base;
}

proof prove(const std::string& secret, role prover, const greeting& dialer,
            const greeting& acceptor) {
  const struct transcript {
    std::uint64_t version;
    std::uint64_t prover;
    greeting dialer;
    greeting acceptor;
  } said{protocol_version, static_cast<std::uint64_t>(prover), dialer, acceptor};
  static_assert(std::has_unique_object_representations_v<transcript>);
  proof mac{};
  const auto* made =
      ::HMAC(::EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
             reinterpret_cast<const unsigned char*>(&said), sizeof said, mac.data(), nullptr);
  TUTTI_ASSERT(made != nullptr);
  return mac;
}

bool same_proof(const proof& a, const proof& b) {
  return ::CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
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
