#pragma once

#include "transports/handshake/handshake_message.hpp"
#include "transports/interface/frame.hpp"

#include <tutti/error.hpp>

#include <vector>

#include <sys/types.h>

struct bio_method_st;
struct ssl_ctx_st;
struct ssl_st;

namespace tutti::detail::tcp {

/// What the TLS connections of one transport share: TLS 1.3 with an X25519 exchange, and a
/// pre-shared key that comes from the job's secret. There are no certificates.
class tls_context {
public:
  /// Leaves OpenSSL alone until `prepare` or the first handshake, as setting it up takes
  /// milliseconds that a job on one host need not spend.
  explicit tls_context(std::string_view secret) : secret_(secret) {}
  tls_context(const tls_context&) = delete;
  tls_context& operator=(const tls_context&) = delete;
  ~tls_context();

  /// Sets OpenSSL up. It may be repeated.
  result<void> prepare();

  /// AES-GCM keeps its safety margin for 2^24 records under one key.
  std::uint64_t records_per_key = 1 << 23;

private:
  friend class tls_session;
  friend struct tls_hooks;

  void release();

  std::string secret_;
  ssl_ctx_st* settings_ = nullptr;
  bio_method_st* socket_io_ = nullptr;
  proof key_{};
};

/// Encrypts one connection, between its reader and writer and its socket. No method blocks.
class tls_session {
public:
  tls_session(tls_context& shared, int socket, role side);
  tls_session(const tls_session&) = delete;
  ~tls_session();

  /// Until this is true, call `shake_hands` on each event of the socket, and send nothing.
  bool established() const { return established_; }
  void shake_hands();

  /// Whether the handshake waits for the socket to be writable.
  bool wants_to_write() const { return written_ != sealed_.size(); }

  /// Both answer as `recv` and `send` do. Bytes count as sent once the socket has them encrypted,
  /// and those that do not count yet must be given again.
  ssize_t receive(std::span<std::byte> into);
  ssize_t send(byte_view head, byte_view tail);

  /// Whether `receive` may have more to say although the socket is not readable.
  bool has_input() const { return has_input_; }

  /// The `errno` of a failed write, or 0. The socket tells of a reset only once.
  int write_failure() const { return write_failure_; }

  /// Why the session has ended. Empty while it has not.
  const std::string& end() const { return end_; }

private:
  friend struct tls_hooks;

  bool read_opening();
  bool begin();
  bool seal(byte_view plain);
  bool flush();
  ssize_t read_socket(std::span<std::byte> into);
  void fail(std::string cause);
  void fail_with_openssl();

  tls_context& shared_;
  int socket_;
  role side_;
  /// An acceptor makes this only once a whole ClientHello has come, since it takes tens of KiB.
  ssl_st* ssl_ = nullptr;
  /// The peer's first bytes, which we look at before OpenSSL does.
  std::vector<std::byte> opening_;
  bool opened_ = false;
  bool established_ = false;
  bool has_input_ = false;
  /// Whether the socket had nothing for OpenSSL's last read.
  bool starved_ = false;
  /// OpenSSL writes here and is never refused, so that its reads never wait for a write.
  std::vector<std::byte> sealed_;
  std::size_t written_ = 0;
  /// How many of the caller's bytes are in `sealed_`, and not yet reported as sent.
  std::size_t unreported_ = 0;
  std::uint64_t records_ = 0;
  int write_failure_ = 0;
  std::string end_;
};

} // namespace tutti::detail::tcp
