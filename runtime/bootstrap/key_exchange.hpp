#pragma once

#include "runtime/bootstrap/launcher_clients.hpp"

#include <tutti/error.hpp>

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>

namespace tutti::detail {

/// An X25519 key for one start. With it, rank 0 sends the job's secret to each other rank through a
/// launcher, which sees only public keys and ciphertext.
class exchange_key {
public:
  static result<exchange_key> make() {
    exchange_key made;
    made.pair_.reset(::EVP_PKEY_Q_keygen(nullptr, nullptr, "X25519"), ::EVP_PKEY_free);
    std::array<unsigned char, x25519_bytes> bytes{};
    std::size_t length = bytes.size();
    if (!made.pair_ ||
        ::EVP_PKEY_get_raw_public_key(made.pair_.get(), bytes.data(), &length) != 1) {
      ::ERR_clear_error();
      return start_failure("OpenSSL cannot make an X25519 key");
    }
    made.public_key_.assign(bytes.begin(), bytes.end());
    return made;
  }

  const std::string& public_key() const { return public_key_; }

  /// Encrypts 32 bytes for the holder of `theirs`, or decrypts what it has encrypted for us. It is
  /// a one-time pad, so each pair of keys takes one message.
  result<std::string> apply_pad(const std::string& theirs, std::string bytes) const {
    const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> peer{
        ::EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, nullptr, as_unsigned(theirs), theirs.size()),
        ::EVP_PKEY_free};
    const std::unique_ptr<EVP_PKEY_CTX, decltype(&EVP_PKEY_CTX_free)> context{
        ::EVP_PKEY_CTX_new(pair_.get(), nullptr), ::EVP_PKEY_CTX_free};
    // The agreed value is not uniform, so it is hashed, with both keys in an order that both know.
    const auto label =
        "tutti job secret" + std::min(public_key_, theirs) + std::max(public_key_, theirs);
    std::array<unsigned char, x25519_bytes> agreed{};
    std::array<unsigned char, 32> pad{};
    std::size_t length = agreed.size();
    if (bytes.size() != pad.size() || !peer || !context ||
        ::EVP_PKEY_derive_init(context.get()) != 1 ||
        ::EVP_PKEY_derive_set_peer(context.get(), peer.get()) != 1 ||
        ::EVP_PKEY_derive(context.get(), agreed.data(), &length) != 1 ||
        ::HMAC(::EVP_sha256(), agreed.data(), agreed.size(), as_unsigned(label), label.size(),
               pad.data(), nullptr) == nullptr) {
      ::ERR_clear_error();
      return failure(errc::protocol_error, joining_the_job, "the launcher garbled a rank's key");
    }
    for (std::size_t i = 0; i < pad.size(); ++i)
      bytes[i] = static_cast<char>(bytes[i] ^ pad[i]);
    return bytes;
  }

private:
  static constexpr std::size_t x25519_bytes = 32;

  static const unsigned char* as_unsigned(const std::string& bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.data());
  }

  std::shared_ptr<EVP_PKEY> pair_;
  std::string public_key_;
};

} // namespace tutti::detail
