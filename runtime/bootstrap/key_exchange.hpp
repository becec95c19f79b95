#pragma once

#include <tutti/error.hpp>

#include <memory>
#include <string>

struct evp_pkey_st;

namespace tutti::detail {

/// An X25519 key for one start. With it, rank 0 sends the job's secret to each other rank through a
/// launcher, which sees only public keys and ciphertext.
class exchange_key {
public:
  static result<exchange_key> make();

  const std::string& public_key() const { return public_key_; }

  /// Encrypts 32 bytes for the holder of `theirs`, or decrypts what it has encrypted for us. It is
  /// a one-time pad, so each pair of keys takes one message.
  result<std::string> apply_pad(const std::string& theirs, std::string bytes) const;

private:
  std::shared_ptr<evp_pkey_st> pair_;
  std::string public_key_;
};

} // namespace tutti::detail
