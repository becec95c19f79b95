#include "transports/fabric/lifeline.hpp"

#include "transports/sockets/address.hpp"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <sys/epoll.h>
#include <sys/socket.h>

namespace tutti::detail::fabric {

namespace {

constexpr std::size_t longest_note = 64 << 10;
constexpr std::size_t signature_size = 32;
constexpr const char* not_a_lifeline = "the peer does not speak Tutti's protocol";
constexpr const char* wrong_secret = "what answered does not know this job's secret";

struct note_head {
  lifeline::note kind;
  std::uint32_t size;
};

std::string_view as_text(byte_view bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string signature_of(std::string_view body, std::string_view secret) {
  const auto text = "tutti fabric" + std::string{body};
  std::string made(signature_size, '\0');
  ::HMAC(::EVP_sha256(), secret.empty() ? "" : secret.data(), static_cast<int>(secret.size()),
         reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(made.data()), nullptr);
  return made;
}

std::string encode(const introduction& ours) {
  std::string body{as_text(bytes_of(ours.line))};
  body += as_text(bytes_of(ours.resumes));
  const auto append = [&](const std::string& field) {
    body += as_text(bytes_of(static_cast<std::uint32_t>(field.size())));
    body += field;
  };
  append(ours.dialect);
  std::ranges::for_each(ours.addresses, append);
  return body;
}

std::optional<introduction> decode(byte_view body) {
  const auto line = take<std::uint32_t>(body);
  const auto resumes = take<std::uint32_t>(body);
  std::vector<std::string> fields;
  while (const auto size = take<std::uint32_t>(body)) {
    if (*size == 0 || *size > body.size())
      return std::nullopt;
    fields.emplace_back(as_text(body.first(*size)));
    body = body.subspan(*size);
  }
  if (!line || !resumes || !body.empty() || fields.size() < 2)
    return std::nullopt;
  return introduction{*line, fields.front(), {fields.begin() + 1, fields.end()}, *resumes};
}

} // namespace

lifeline::lifeline(poller& owner, control_socket socket, std::string_view secret, listener& user)
    : secret_(secret), user_(&user),
      socket_(owner, std::move(socket.fd), [this](std::uint32_t) { on_socket(); }),
      tls_(std::move(socket.tls)) {
  tcp::tune(socket_.fd());
  // A dialer begins its TLS handshake when the socket becomes writable.
  socket_.await(EPOLLIN | (tls_ ? EPOLLOUT : 0U));
}

lifeline::~lifeline() {
  hang_up();
}

// Tells the peer even if a forked child still has the socket.
void lifeline::hang_up() {
  severed_ = true;
  socket_.await(0);
  ::shutdown(socket_.fd(), SHUT_RDWR);
}

void lifeline::abort() {
  tcp::reset_connection(socket_.fd());
  hang_up();
}

void lifeline::on_socket() {
  if (tls_ && !tls_->established()) {
    tls_->shake_hands();
    socket_.await(EPOLLIN | (tls_->wants_to_write() ? EPOLLOUT : 0U));
  }
  write();
  do
    read();
  while (!severed_ && tls_ && tls_->has_input());
}

void lifeline::introduce(const introduction& ours) {
  const auto body = encode(ours);
  send(note::hello, signature_of(body, secret_) + body);
}

void lifeline::tell(note kind, sequence place) {
  send(kind, as_text(bytes_of(place)));
}

void lifeline::send(note kind, std::string_view body) {
  out_ += as_text(bytes_of(note_head{kind, static_cast<std::uint32_t>(body.size())}));
  out_ += body;
  write();
}

// A failure waits for the reader, so that what the peer said before is not lost.
void lifeline::write() {
  if (out_.empty() || severed_ || (tls_ && !tls_->established()))
    return;
  const auto sent = tls_ ? tls_->send(std::as_bytes(std::span{out_}), {})
                         : ::send(socket_.fd(), out_.data(), out_.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    out_.erase(0, sent);
  } else if (errno != EAGAIN) {
    write_failure_ = errno;
    out_.clear();
  }
  socket_.await(EPOLLIN | (out_.empty() ? 0U : EPOLLOUT));
}

void lifeline::read() {
  std::array<char, 4096> chunk;
  const auto got = tls_ ? tls_->receive(std::as_writable_bytes(std::span{chunk}))
                        : ::recv(socket_.fd(), chunk.data(), chunk.size(), 0);
  if (got < 0 && errno == EAGAIN)
    return;
  if (got <= 0) {
    const std::string end = tls_ ? tls_->end() : got < 0 ? errno_text() : "connection closed";
    const int failure = tls_ && tls_->write_failure() != 0 ? tls_->write_failure() : write_failure_;
    return sever(failure != 0 ? errno_text(failure) : end, tcp::reason_for(end, failure));
  }
  in_.append(chunk.data(), got);
  while (!severed_ && take_note()) {
  }
}

bool lifeline::take_note() {
  auto rest = std::as_bytes(std::span{in_});
  const auto head = take<note_head>(rest);
  if (!head)
    return false;
  const bool opening = head->kind == note::hello || head->kind == note::refusal;
  if (opening == greeted_ || head->kind < note::hello || head->kind > note::failure ||
      head->size > longest_note || head->size < sizeof(sequence)) {
    sever(not_a_lifeline);
    return false;
  }
  if (rest.size() < head->size)
    return false;
  if (head->kind == note::hello)
    on_hello(as_text(rest.first(head->size)));
  else if (head->kind == note::refusal)
    sever(wrong_secret);
  else
    user_->on_note(head->kind, *take<sequence>(rest));
  in_.erase(0, sizeof *head + head->size);
  return true;
}

void lifeline::on_hello(std::string_view body) {
  greeted_ = true;
  if (body.size() < signature_size)
    return sever(not_a_lifeline);
  const auto said = body.substr(signature_size);
  if (::CRYPTO_memcmp(body.data(), signature_of(said, secret_).data(), signature_size) != 0) {
    tell(note::refusal);
    return sever(wrong_secret);
  }
  const auto theirs = decode(std::as_bytes(std::span{said}));
  theirs ? user_->on_hello(*theirs) : sever(not_a_lifeline);
}

void lifeline::sever(std::string cause, close_reason why) {
  severed_ = true;
  socket_.await(0);
  user_->on_severed(std::move(cause), why);
}

} // namespace tutti::detail::fabric
