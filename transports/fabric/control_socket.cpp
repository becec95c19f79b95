#include "transports/fabric/control_socket.hpp"

#include "transports/sockets/tcp_socket.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

namespace tutti::detail::fabric {

namespace {

constexpr std::size_t longest_note = 64 << 10;
constexpr const char* not_our_protocol = "the peer does not speak Tutti's protocol";
constexpr const char* wrong_secret = "what answered does not know this job's secret";

struct note_head {
  control_socket::note kind;
  std::uint32_t size;
};

proof signature_of(std::string_view body, std::string_view secret) {
  return sign(secret, "tutti fabric" + std::string{body});
}

std::string encode(const connection_info& ours) {
  byte_writer<std::string> out;
  out.plain(ours.id);
  out.plain(ours.resumes);
  out.plain(ours.nonce);
  out.list(ours.dialect);
  for (const std::string& each : ours.addresses)
    out.list(each);
  return std::move(out.bytes);
}

std::optional<connection_info> decode(byte_reader in) {
  connection_info theirs;
  const auto take_text = [&](std::string& into) { return in.list(into) && !into.empty(); };
  if (!in.plain(theirs.id) || !in.plain(theirs.resumes) || !in.plain(theirs.nonce) ||
      !take_text(theirs.dialect))
    return std::nullopt;
  while (theirs.addresses.empty() || !in.rest.empty())
    if (!take_text(theirs.addresses.emplace_back()))
      return std::nullopt;
  return theirs;
}

} // namespace

std::uint64_t connection_info::token(std::string_view secret) const {
  const proof whole = sign(secret, "tutti token" + std::to_string(nonce));
  std::uint64_t first = 0;
  std::memcpy(&first, whole.data(), sizeof first);
  return first;
}

control_socket::control_socket(poller& owner, tcp_stream socket, std::string_view secret,
                               listener& user)
    : secret_(secret), user_(&user),
      socket_(owner, std::move(socket.fd), [this](std::uint32_t) { on_socket(); }),
      tls_(std::move(socket.tls)) {
  tcp::tune(socket_.fd());
  // A dialer begins its TLS handshake when the socket becomes writable.
  socket_.await(EPOLLIN | (tls_ ? EPOLLOUT : 0U));
}

control_socket::~control_socket() {
  hang_up();
}

// Tells the peer even if a forked child still has the socket.
void control_socket::hang_up() {
  ended_ = true;
  socket_.await(0);
  ::shutdown(socket_.fd(), SHUT_RDWR);
}

void control_socket::abort() {
  tcp::reset_connection(socket_.fd());
  hang_up();
}

void control_socket::on_socket() {
  if (tls_ && !tls_->established()) {
    tls_->shake_hands();
    socket_.await(EPOLLIN | (tls_->wants_to_write() ? EPOLLOUT : 0U));
  }
  write();
  read_now();
}

void control_socket::read_now() {
  for (bool more = true; more && !ended_; more = tls_ && tls_->has_input())
    read();
}

void control_socket::send(note kind, const auto& first, std::string_view rest) {
  out_.plain(note_head{kind, static_cast<std::uint32_t>(sizeof first + rest.size())});
  out_.plain(first);
  out_.bytes += rest;
  write();
}

void control_socket::send_hello(const connection_info& ours) {
  const auto body = encode(ours);
  send(note::hello, signature_of(body, secret_), body);
}

void control_socket::send_note(note kind, sequence place) {
  send(kind, place, {});
}

// A failed write is reported only by `read`, so that the peer's last notes are not lost.
void control_socket::write() {
  if (out_.bytes.empty() || ended_ || (tls_ && !tls_->established()))
    return;
  const auto sent = tls_ ? tls_->send(std::as_bytes(std::span{out_.bytes}), {})
                         : ::send(socket_.fd(), out_.bytes.data(), out_.bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) {
    out_.bytes.erase(0, sent);
  } else if (errno != EAGAIN) {
    write_failure_ = errno;
    out_.bytes.clear();
  }
  socket_.await(EPOLLIN | (out_.bytes.empty() ? 0U : EPOLLOUT));
}

void control_socket::read() {
  std::array<char, 4096> chunk;
  const auto got = tls_ ? tls_->receive(std::as_writable_bytes(std::span{chunk}))
                        : ::recv(socket_.fd(), chunk.data(), chunk.size(), 0);
  if (got < 0 && errno == EAGAIN)
    return;
  if (got <= 0) {
    const std::string cause = tls_ ? tls_->end() : got < 0 ? errno_text() : "connection closed";
    const int failure = tls_ && tls_->write_failure() != 0 ? tls_->write_failure() : write_failure_;
    return end(failure != 0 ? errno_text(failure) : cause, tcp::reason_for(cause, failure));
  }
  in_.append(chunk.data(), got);
  while (!ended_ && take_note()) {
  }
}

bool control_socket::take_note() {
  byte_reader in{in_};
  note_head head{};
  if (!in.plain(head))
    return false;
  const bool opening = head.kind == note::hello || head.kind == note::refusal;
  if (opening == greeted_ || head.kind < note::hello || head.kind > note::failure ||
      head.size > longest_note || head.size < sizeof(sequence)) {
    end(not_our_protocol);
    return false;
  }
  if (in.rest.size() < head.size)
    return false;
  if (head.kind == note::hello)
    on_hello(in.rest.substr(0, head.size));
  else if (head.kind == note::refusal)
    end(wrong_secret);
  else if (sequence place = 0; in.plain(place))
    user_->on_note(head.kind, place);
  in_.erase(0, sizeof head + head.size);
  return true;
}

void control_socket::on_hello(std::string_view body) {
  greeted_ = true;
  byte_reader in{body};
  proof claimed{};
  if (!in.plain(claimed))
    return end(not_our_protocol);
  if (!same_proof(claimed, signature_of(in.rest, secret_))) {
    send_note(note::refusal);
    return end(wrong_secret);
  }
  const auto theirs = decode(in);
  theirs ? user_->on_hello(*theirs) : end(not_our_protocol);
}

void control_socket::end(std::string cause, close_reason why) {
  ended_ = true;
  socket_.await(0);
  user_->on_control_socket_closed(std::move(cause), why);
}

} // namespace tutti::detail::fabric
