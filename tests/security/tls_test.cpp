// Who gets a TLS connection. What it then carries is in the transports' conformance tests.

#include "security/tcp_host.hpp"
#include "transports/sockets/tls.hpp"

#include <openssl/ssl.h>

namespace tutti::test {
namespace {

TEST(tls, needs_a_secret) {
  rig world;
  EXPECT_FAILS(open_transports(world.add_poller(), {.tls = tls_mode::on}, reach::this_host),
               errc::start_failed, "no secret");
}

TEST(tls, passes_no_frame_between_two_secrets) {
  rig world;
  tcp_host server{world, {.tls = tls_mode::on}, "one"};
  tcp_host caller{world, {.tls = tls_mode::on}, "another"};
  caller.call(server.route());
  ASSERT_TRUE(world.step_until([&] { return server.hung_up() && caller.hung_up(); }));
  EXPECT_FALSE(server.heard());
  EXPECT_THAT(caller.connections[0].log.cause, HasSubstr("this job's secret"));
}

TEST(tls, on_one_side_only_is_named_on_both) {
  const auto words = [](bool tls) {
    return tls ? "the setting tls is on here and off there"
               : "the setting tls is off here and on there";
  };
  for (const bool at_server : {false, true}) {
    rig world;
    tcp_host server{world, {.tls = at_server ? tls_mode::on : tls_mode::off}};
    tcp_host caller{world, {.tls = !at_server ? tls_mode::on : tls_mode::off}};
    server.trusting = caller.trusting = false;
    caller.call(server.route());
    ASSERT_TRUE(world.step_until([&] { return server.hung_up() && caller.hung_up(); }));
    EXPECT_FALSE(server.heard());
    EXPECT_EQ(server.connections[0].log.cause, words(at_server));
    EXPECT_EQ(caller.connections[0].log.cause, words(!at_server));
  }
}

template <class T>
using owned_by_openssl = std::unique_ptr<T, void (*)(T*)>;

/// An ordinary TLS server, which has a certificate of its own making.
owned_by_openssl<SSL> make_certified_server() {
  const owned_by_openssl<EVP_PKEY> key{::EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"),
                                       ::EVP_PKEY_free};
  const owned_by_openssl<X509> certificate{::X509_new(), ::X509_free};
  ::X509_gmtime_adj(::X509_getm_notBefore(certificate.get()), 0);
  ::X509_gmtime_adj(::X509_getm_notAfter(certificate.get()), 3600);
  ::X509_set_pubkey(certificate.get(), key.get());
  ::X509_sign(certificate.get(), key.get(), nullptr);
  const owned_by_openssl<SSL_CTX> settings{::SSL_CTX_new(::TLS_server_method()), ::SSL_CTX_free};
  EXPECT_EQ(::SSL_CTX_use_cert_and_key(settings.get(), certificate.get(), key.get(), nullptr, 1),
            1);
  ::SSL_CTX_set_num_tickets(settings.get(), 0);
  return {::SSL_new(settings.get()), ::SSL_free};
}

TEST(tls, takes_no_certificate_in_place_of_the_secret) {
  rig world;
  tcp_host caller{world, {.tls = tls_mode::on}};
  const auto port = tcp::listen_for(reach::this_host, {}).value();
  caller.call(tcp::routes_to(port.address, true).at(0));
  unique_fd socket;
  ASSERT_TRUE(world.step_until([&] {
    if (!socket)
      socket = unique_fd{::accept4(port.socket.get(), nullptr, nullptr, SOCK_NONBLOCK)};
    return static_cast<bool>(socket);
  }));
  const auto server = make_certified_server();
  ::SSL_set_fd(server.get(), socket.get());
  ::SSL_set_accept_state(server.get());
  bool overheard = false;
  ASSERT_TRUE(world.step_until([&] {
    char first = 0;
    overheard |= ::SSL_read(server.get(), &first, 1) == 1;
    return overheard || caller.hung_up();
  }));
  EXPECT_FALSE(overheard);
  EXPECT_THAT(caller.connections[0].log.cause, HasSubstr("does not know this job's secret"));
}

TEST(tls, changes_its_keys_while_both_sides_are_stalled) {
  const auto shared = std::make_unique<tcp::tls_context>("secret");
  shared->records_per_key = 3;
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  const std::array<unique_fd, 2> sockets{unique_fd{ends[0]}, unique_fd{ends[1]}};
  std::array<tcp::tls_session, 2> sides{
      {{*shared, ends[0], role::dialer}, {*shared, ends[1], role::acceptor}}};
  const auto data = pattern(2 << 20, 1);
  std::array<std::size_t, 2> sent{};
  std::array<bytes, 2> got;
  for (int turn = 0; got[0].size() + got[1].size() < 2 * data.size(); ++turn) {
    ASSERT_LT(turn, 100'000) << sides[0].end() << sides[1].end();
    const int i = turn % 2;
    if (!sides[i].established()) {
      sides[i].shake_hands();
      continue;
    }
    sent[i] += std::max<ssize_t>(sides[i].send({}, byte_view{data}.subspan(sent[i])), 0);
    std::array<std::byte, 10'000> piece;
    got[i].insert(got[i].end(), piece.begin(),
                  piece.begin() + std::max<ssize_t>(sides[i].receive(piece), 0));
  }
  EXPECT_TRUE(same(got[0], data) && same(got[1], data));
}

} // namespace
} // namespace tutti::test
