#include "transports/sockets/tls.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/base/os.hpp"
#include "transports/interface/channel.hpp"
#include "transports/sockets/stream_record.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <algorithm>

#include <sys/socket.h>

namespace tutti::detail::tcp {

namespace {

constexpr std::string_view key_label = "tutti tls 1.3 pre-shared key";
constexpr std::string_view key_identity = "tutti";

constexpr const char* suite_name = "TLS_AES_128_GCM_SHA256";
constexpr std::array<unsigned char, 2> suite_id{0x13, 0x01};

constexpr std::size_t tls_record_header = 5;
constexpr std::size_t tls_message_header = 4;

/// How much is encrypted for one system call.
constexpr std::size_t sealed_at_once = 64 << 10;

/// Room for that much and the TLS records' overhead. Only large messages touch the memory.
constexpr std::size_t read_at_once = sealed_at_once + (2 << 10);

constexpr const char* not_tls = "the peer does not speak Tutti's TLS";

std::size_t big_endian(byte_view bytes) {
  std::size_t number = 0;
  for (const std::byte each : bytes)
    number = number << 8 | std::to_integer<std::size_t>(each);
  return number;
}

/// Leaves the thread's queue of errors empty, as the host's own use of OpenSSL expects.
std::string take_openssl_error() {
  const char* reason = ::ERR_reason_error_string(::ERR_peek_error());
  ::ERR_clear_error();
  return reason != nullptr ? reason : "unknown error";
}

} // namespace

/// What OpenSSL calls.
struct tls_hooks {
  static tls_session& session_of(BIO* io) { return *static_cast<tls_session*>(::BIO_get_data(io)); }

  static int read(BIO* io, char* into, int size) {
    tls_session& self = session_of(io);
    const auto got =
        self.read_socket({reinterpret_cast<std::byte*>(into), static_cast<std::size_t>(size)});
    BIO_clear_retry_flags(io);
    if (self.starved_)
      BIO_set_retry_read(io);
    return static_cast<int>(got);
  }

  static int write(BIO* io, const char* from, int size) {
    const auto* bytes = reinterpret_cast<const std::byte*>(from);
    auto& sealed = session_of(io).sealed_;
    sealed.insert(sealed.end(), bytes, bytes + size);
    return size;
  }

  static long control(BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1 : 0; }

  static int make_key(SSL* ssl, SSL_SESSION** made) {
    const auto& key = session_of(::SSL_get_rbio(ssl)).shared_.key_;
    *made = ::SSL_SESSION_new();
    if (*made != nullptr && ::SSL_SESSION_set1_master_key(*made, key.data(), key.size()) == 1 &&
        ::SSL_SESSION_set_cipher(*made, ::SSL_CIPHER_find(ssl, suite_id.data())) == 1 &&
        ::SSL_SESSION_set_protocol_version(*made, TLS1_3_VERSION) == 1)
      return 1;
    ::SSL_SESSION_free(std::exchange(*made, nullptr));
    return 0;
  }

  static int offer_key(SSL* ssl, const EVP_MD*, const unsigned char** identity, std::size_t* size,
                       SSL_SESSION** key) {
    *identity = reinterpret_cast<const unsigned char*>(key_identity.data());
    *size = key_identity.size();
    return make_key(ssl, key);
  }

  static int find_key(SSL* ssl, const unsigned char* identity, std::size_t size,
                      SSL_SESSION** key) {
    *key = nullptr;
    const std::string_view asked{reinterpret_cast<const char*>(identity), size};
    return asked == key_identity ? make_key(ssl, key) : 1;
  }
};

// -- The context ---------------------------------------------------------------------------------

result<void> tls_context::prepare() {
  if (settings_ != nullptr)
    return {};
  if (secret_.empty())
    return failure(errc::start_failed, "set up TLS", "the job has no secret");
  SSL_CTX* settings = settings_ = ::SSL_CTX_new(::TLS_method());
  BIO_METHOD* io = socket_io_ = ::BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tutti");
  if (settings == nullptr || io == nullptr ||
      SSL_CTX_set_min_proto_version(settings, TLS1_3_VERSION) != 1 ||
      SSL_CTX_set_max_proto_version(settings, TLS1_3_VERSION) != 1 ||
      ::SSL_CTX_set_ciphersuites(settings, suite_name) != 1 ||
      SSL_CTX_set1_groups_list(settings, "X25519") != 1) {
    release();
    return failure(errc::start_failed, "set up TLS", take_openssl_error());
  }
  key_ = sign(secret_, key_label);
  // The system's configuration may have set these.
  ::SSL_CTX_clear_options(settings, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
  ::SSL_CTX_set_num_tickets(settings, 0);
  SSL_CTX_set_session_cache_mode(settings, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_read_ahead(settings, 1);
  ::SSL_CTX_set_default_read_buffer_len(settings, read_at_once);
  ::SSL_CTX_set_psk_use_session_callback(settings, tls_hooks::offer_key);
  ::SSL_CTX_set_psk_find_session_callback(settings, tls_hooks::find_key);
  ::BIO_meth_set_read(io, tls_hooks::read);
  ::BIO_meth_set_write(io, tls_hooks::write);
  ::BIO_meth_set_ctrl(io, tls_hooks::control);
  return {};
}

void tls_context::release() {
  ::SSL_CTX_free(std::exchange(settings_, nullptr));
  ::BIO_meth_free(std::exchange(socket_io_, nullptr));
}

tls_context::~tls_context() {
  release();
  ::OPENSSL_cleanse(key_.data(), key_.size());
}

// -- The handshake -------------------------------------------------------------------------------

tls_session::tls_session(tls_context& shared, int socket, role side)
    : shared_(shared), socket_(socket), side_(side) {}

tls_session::~tls_session() {
  ::SSL_free(ssl_);
}

bool tls_session::begin() {
  if (const auto ready = shared_.prepare(); !ready) {
    fail(ready.error().message());
    return false;
  }
  ssl_ = ::SSL_new(shared_.settings_);
  BIO* io = ssl_ != nullptr ? ::BIO_new(shared_.socket_io_) : nullptr;
  if (io == nullptr) {
    fail_with_openssl();
    return false;
  }
  ::BIO_set_data(io, this);
  ::BIO_set_init(io, 1);
  ::SSL_set_bio(ssl_, io, io);
  side_ == role::dialer ? ::SSL_set_connect_state(ssl_) : ::SSL_set_accept_state(ssl_);
  return true;
}

void tls_session::shake_hands() {
  const bool greets = side_ == role::dialer && ssl_ == nullptr;
  if (!end_.empty() || !flush() || (!greets && !opened_ && !read_opening()) ||
      (ssl_ == nullptr && !begin()))
    return;
  starved_ = false;
  const bool finished = ::SSL_is_init_finished(ssl_) == 1 || ::SSL_do_handshake(ssl_) == 1;
  if (!finished && !starved_)
    fail_with_openssl();
  // OpenSSL would also settle for a server that shows any certificate instead of the key.
  else if (finished && ::SSL_session_reused(ssl_) != 1)
    fail("TLS: the peer does not know this job's secret");
  // After a failure this sends the alert.
  established_ = flush() && finished && end_.empty();
  has_input_ |= established_;
}

// Collects and checks the first record, since OpenSSL would allocate whatever size it claims.
bool tls_session::read_opening() {
  std::array<std::byte, max_unproven_frame> bytes;
  const auto got = ::recv(socket_, bytes.data(), bytes.size(), 0);
  if (got <= 0) {
    if (got == 0 || errno != EAGAIN)
      fail(got == 0 ? "connection closed" : errno_text());
    return false;
  }
  opening_.insert(opening_.end(), bytes.begin(), bytes.begin() + got);
  const byte_view seen{opening_};
  if (seen.size() < tls_record_header)
    return false;
  if (!starts_like_tls(seen)) {
    const bool plain =
        seen.size() < sizeof(record) || record_at(seen).kind <= record::type::same_host;
    if (side_ == role::acceptor)
      ::send(socket_, &tls_mismatch, sizeof tls_mismatch, MSG_NOSIGNAL);
    fail(plain ? "the setting tls is on here and off there" : not_tls);
    return false;
  }
  const auto size = big_endian(seen.subspan(3, 2));
  if (size <= max_unproven_frame && seen.size() < tls_record_header + size)
    return false;
  opened_ = size <= max_unproven_frame &&
            (seen.front() == tls_alert ||
             (size >= tls_message_header &&
              big_endian(seen.subspan(tls_record_header + 1, 3)) == size - tls_message_header));
  if (!opened_)
    fail(not_tls);
  return opened_;
}

// -- Traffic -------------------------------------------------------------------------------------

ssize_t tls_session::read_socket(std::span<std::byte> into) {
  if (!opened_) {
    starved_ = true;
    return -1;
  }
  if (!opening_.empty()) {
    const auto count = static_cast<ssize_t>(std::min(into.size(), opening_.size()));
    std::copy_n(opening_.begin(), count, into.begin());
    opening_.erase(opening_.begin(), opening_.begin() + count);
    return count;
  }
  const auto got = ::recv(socket_, into.data(), into.size(), 0);
  starved_ = got < 0 && errno == EAGAIN;
  if (got <= 0 && !starved_)
    fail(got == 0 ? "connection closed" : errno_text());
  return got;
}

ssize_t tls_session::receive(std::span<std::byte> into) {
  std::size_t filled = 0;
  for (bool more = established_; more && end_.empty() && filled < into.size();) {
    std::size_t got = 0;
    starved_ = false;
    if (::SSL_read_ex(ssl_, into.data() + filled, into.size() - filled, &got) != 1 && !starved_)
      fail_with_openssl();
    filled += got;
    has_input_ = !end_.empty() || (got != 0 && ::SSL_has_pending(ssl_) == 1);
    more = has_input_ || got == SSL3_RT_MAX_PLAIN_LENGTH;
  }
  if (filled != 0)
    return static_cast<ssize_t>(filled);
  errno = end_.empty() ? EAGAIN : EPROTO;
  return -1;
}

ssize_t tls_session::send(byte_view head, byte_view tail) {
  std::size_t sent = 0;
  while (flush()) {
    sent += std::exchange(unreported_, 0);
    const auto of_head = std::min(sent, head.size());
    const auto first = head.subspan(of_head);
    const auto second = tail.subspan(sent - of_head);
    if (first.empty() && second.empty())
      return static_cast<ssize_t>(sent);
    if (!seal(first) || !seal(second.first(std::min(second.size(), sealed_at_once))))
      break;
  }
  return sent != 0 ? static_cast<ssize_t>(sent) : -1;
}

bool tls_session::seal(byte_view plain) {
  if (plain.empty())
    return true;
  records_ += plain.size() / SSL3_RT_MAX_PLAIN_LENGTH + 1;
  if (records_ >= shared_.records_per_key &&
      ::SSL_key_update(ssl_, SSL_KEY_UPDATE_NOT_REQUESTED) == 1)
    records_ = 0;
  std::size_t taken = 0;
  if (::SSL_write_ex(ssl_, plain.data(), plain.size(), &taken) != 1) {
    fail_with_openssl();
    errno = EPROTO;
    return false;
  }
  unreported_ += taken;
  return true;
}

// Sets `errno` unless all has gone. Once established, only a read ends the session, so that what
// the peer sent before is not lost.
bool tls_session::flush() {
  if (write_failure_ != 0) {
    errno = write_failure_;
    return false;
  }
  if (wants_to_write()) {
    const auto sent =
        ::send(socket_, sealed_.data() + written_, sealed_.size() - written_, MSG_NOSIGNAL);
    if (sent < 0) {
      write_failure_ = errno != EAGAIN ? errno : 0;
      if (!established_ && write_failure_ != 0)
        fail(errno_text());
      return false;
    }
    written_ += sent;
    errno = EAGAIN;
    if (wants_to_write())
      return false;
  }
  sealed_.clear();
  written_ = 0;
  return true;
}

void tls_session::fail(std::string cause) {
  if (end_.empty())
    end_ = std::move(cause);
  has_input_ = true;
}

void tls_session::fail_with_openssl() {
  // This is how an acceptor answers a greeting that was made with another key.
  const int code = ERR_GET_REASON(::ERR_peek_error());
  const bool wrong_key =
      code == SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER || code == SSL_R_TLSV1_ALERT_DECRYPT_ERROR;
  const auto reason = take_openssl_error();
  if (wrong_key && !established_)
    return fail("what answered does not know this job's secret");
  fail(established_ ? "TLS: " + reason
                    : "TLS: " + reason + "; does the peer know this job's secret?");
}

} // namespace tutti::detail::tcp
