#include "transports/handshake/handshake_message.hpp"

#include <gtest/gtest.h>

using namespace tutti::detail;

TEST(handshake, a_proof_fits_one_secret_role_pair_and_connection) {
  const auto dialer = with_nonce({.from = process_id{0}, .to = process_id{1}});
  const auto acceptor = with_nonce({.from = process_id{1}, .to = process_id{0}});
  const auto good = prove("secret", role::dialer, dialer, acceptor);
  EXPECT_TRUE(same_proof(good, prove("secret", role::dialer, dialer, acceptor)));
  EXPECT_FALSE(same_proof(good, prove("secreT", role::dialer, dialer, acceptor)));
  EXPECT_FALSE(same_proof(good, prove("secret", role::acceptor, dialer, acceptor)));
  EXPECT_FALSE(same_proof(good, prove("secret", role::dialer, dialer, with_nonce(acceptor))));
  auto reborn = dialer;
  reborn.from = process_at(index_of(reborn.from), 1);
  EXPECT_FALSE(same_proof(good, prove("secret", role::dialer, reborn, acceptor)));
}
