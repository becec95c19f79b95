#include "transports/handshake/handshake.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr const char* not_tutti = "what answered is not Tutti";

/// Whether the other side accepted the connection and then closed it, as opposed to refusing it.
bool is_hang_up(const std::string& cause) {
  return cause == "connection closed" || cause == errno_text(ECONNRESET) ||
         cause == errno_text(EPIPE);
}

/// With TLS, a wrong secret or setting ends the connection before the handshake begins.
bool is_mismatch(const std::string& cause) {
  return cause.find("secret") != cause.npos || cause.starts_with("the setting tls");
}

} // namespace

handshake::handshake(listener& owner, const credentials& self, std::unique_ptr<channel> chan,
                     std::optional<process_id> callee, rail_place place)
    : owner_(&owner), self_(&self), channel_(std::move(chan)),
      side_(callee ? role::dialer : role::acceptor),
      expected_(callee ? handshake_step::reply : handshake_step::greeting),
      ours_(with_nonce(callee == stranger ? greeting{.from = stranger} : self.hello)) {
  channel_->deliver_to(this);
  if (callee) {
    ours_.to = *callee;
    ours_.place = place;
    send(handshake_step::greeting, bytes_of(ours_));
  }
}

void handshake::on_frame(frame&& arrived) {
  const auto& header = arrived.header();
  const auto expected = std::exchange(expected_, std::nullopt);
  if (header.tag != protocol_magic)
    return fail(errc::unreachable, not_tutti);
  if (header.word != protocol_version) {
    if (side_ == role::acceptor)
      send(handshake_step::refusal);
    return fail(errc::incompatible, fmt::format("it speaks protocol version {}, and we {}",
                                                header.word, protocol_version));
  }
  const auto said = handshake_message::parse(header.kind, arrived.payload());
  if (!said)
    return fail(errc::unreachable, not_tutti);
  if (said->step != expected)
    return on_declined(said->step, expected == handshake_step::welcome);
  switch (said->step) {
  case handshake_step::greeting:
    theirs_ = said->hello;
    premature_ = ours_.from == stranger && !from_stranger();
    return premature_ ? void() : reply();
  case handshake_step::reply:
    theirs_ = said->hello;
    [[fallthrough]];
  case handshake_step::proof:
    return check_peer(said->mac);
  default:
    return owner_->on_welcomed(*this);
  }
}

void handshake::on_declined(handshake_step why, bool after_proof) {
  using enum handshake_step;
  if (!after_proof && why != busy && why != nobody)
    return fail(errc::unreachable, not_tutti);
  declined_ = why;
  switch (why) {
  case dismissal:
    return fail(errc::expelled, "it has this process down as dead");
  case busy:
    return fail(errc::overflow, "it has too many callers");
  case nobody:
    return fail(errc::unreachable, "a process answered that is in no job yet");
  case not_now:
    return fail(errc::unreachable, "it takes no connection from this process now");
  case forgotten:
    return fail(errc::unreachable, "connection closed");
  case severed:
    return fail(errc::unreachable, "the peer found that this process broke Tutti's protocol");
  default:
    return fail(errc::unreachable, not_tutti);
  }
}

void handshake::reply() {
  ours_.to = theirs_.from;
  expected_ = handshake_step::proof;
  const struct {
    greeting hello;
    proof mac;
  } both{ours_, proof_of(role::acceptor)};
  send(handshake_step::reply, bytes_of(both));
}

void handshake::pass_to(listener& owner, const credentials& self) {
  owner_ = &owner;
  self_ = &self;
  if (!greeted() || premature_)
    ours_ = with_nonce(self.hello);
  if (std::exchange(premature_, false))
    reply();
}

void handshake::check_peer(const proof& claimed) {
  const bool by_stranger = from_stranger();
  // A member's routes often lead to other processes. A stranger dials an address that a user gave,
  // so there a wrong secret is the user's mistake.
  if (!same_proof(claimed, proof_of(side_ == role::dialer ? role::acceptor : role::dialer)))
    return fail(by_stranger ? errc::incompatible : errc::unreachable,
                "what answered does not know this job's secret");
  if (!by_stranger && index_of(theirs_.from) == index_of(ours_.to))
    answered_by_ = theirs_.job != ours_.job  ? same_rank_process::of_another_job
                   : theirs_.from > ours_.to ? same_rank_process::successor
                                             : same_rank_process::none;
  if (!by_stranger && (theirs_.from != ours_.to || theirs_.to != ours_.from))
    return fail(errc::unreachable, index_of(theirs_.from) == index_of(ours_.to)
                                       ? "another process with that rank answered"
                                       : fmt::format("rank {} answered", index_of(theirs_.from)));
  if (!by_stranger && theirs_.job != ours_.job)
    return fail(errc::unreachable, "a process of another job answered");
  if (auto difference = disagreement(ours_, theirs_); !by_stranger && !difference.empty())
    return fail(errc::incompatible, std::move(difference));
  proven_ = true;
  owner_->on_proven(*this);
}

void handshake::proceed() {
  if (side_ == role::acceptor)
    return send(handshake_step::welcome);
  expected_ = handshake_step::welcome;
  send(handshake_step::proof, bytes_of(proof_of(role::dialer)));
}

proof handshake::proof_of(role prover) const {
  return side_ == role::dialer ? prove(self_->secret, prover, ours_, theirs_)
                               : prove(self_->secret, prover, theirs_, ours_);
}

// A send that fails is followed by `on_closed`.
void handshake::send(handshake_step kind, byte_view payload) {
  const frame_header header{
      .kind = static_cast<std::uint8_t>(kind), .tag = protocol_magic, .word = protocol_version};
  channel_->send_packed(header, payload.size(), copy_of(payload));
}

void handshake::on_closed(std::string cause) {
  closed_as_ = channel_->why_closed();
  // An overloaded acceptor cannot say `busy` before it has read our greeting, so it just hangs up.
  const errc code = expected_ == handshake_step::reply && is_hang_up(cause) ? errc::overflow
                    : from_stranger() && is_mismatch(cause)                 ? errc::incompatible
                                                                            : errc::unreachable;
  fail(code, std::move(cause));
}

void handshake::fail(errc code, std::string cause) {
  owner_->on_failed(*this, code, std::move(cause));
}

void handshake::abort() {
  if (!channel_)
    return;
  channel_->deliver_to(nullptr);
  channel_->abort();
}

std::unique_ptr<channel> handshake::release() {
  channel_->deliver_to(nullptr);
  return std::move(channel_);
}

} // namespace tutti::detail
