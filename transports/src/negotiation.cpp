#include "negotiation.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

struct reply {
  greeting hello;
  proof mac;
};

constexpr const char* nonsense = "what answered is not Tutti";

} // namespace

negotiation::negotiation(listener& owner, const credentials& self, std::unique_ptr<channel> line,
                         std::optional<process_id> callee)
    : owner_(owner), self_(self), line_(std::move(line)),
      side_(callee ? role::dialer : role::acceptor),
      expected_(callee ? step::reply : step::greeting), ours_(with_nonce(self.hello)) {
  line_->deliver_to(this);
  if (callee) {
    ours_.to = *callee;
    send(step::greeting, bytes_of(ours_));
  }
}

void negotiation::on_frame(frame&& arrived) {
  const auto& header = arrived.header();
  const auto expected = std::exchange(expected_, step::none);
  if (header.tag != protocol_magic)
    return fail(errc::unreachable, nonsense);
  if (header.word != protocol_version) {
    if (side_ == role::acceptor)
      send(step::refusal);
    return fail(errc::incompatible, fmt::format("it speaks protocol version {}, and we {}",
                                                header.word, protocol_version));
  }
  if (static_cast<step>(header.kind) == step::dismissal && expected == step::welcome)
    return fail(errc::expelled, "it has this process down as dead");
  if (static_cast<step>(header.kind) != expected)
    return fail(errc::unreachable, nonsense);
  switch (expected) {
  case step::greeting:
    return on_greeting(arrived);
  case step::reply:
    return on_reply(arrived);
  case step::proof:
    return on_proof(arrived);
  case step::welcome:
    return owner_.on_welcomed(*this);
  default:
    return fail(errc::unreachable, nonsense);
  }
}

void negotiation::on_greeting(const frame& arrived) {
  const auto hello = arrived.as<greeting>();
  if (!hello)
    return fail(errc::unreachable, nonsense);
  theirs_ = *hello;
  ours_.to = theirs_.from;
  expected_ = step::proof;
  send(step::reply, bytes_of(reply{ours_, proof_of(role::acceptor)}));
}

void negotiation::on_reply(const frame& arrived) {
  const auto answer = arrived.as<reply>();
  if (!answer)
    return fail(errc::unreachable, nonsense);
  theirs_ = answer->hello;
  check_peer(answer->mac);
}

void negotiation::on_proof(const frame& arrived) {
  const auto mac = arrived.as<proof>();
  if (!mac)
    return fail(errc::unreachable, nonsense);
  check_peer(*mac);
}

void negotiation::check_peer(const proof& claimed) {
  if (!same_proof(claimed, proof_of(side_ == role::dialer ? role::acceptor : role::dialer)))
    return fail(errc::unreachable, "what answered does not know this job's secret");
  const bool visit = (side_ == role::dialer ? ours_ : theirs_).from == stranger;
  if (!visit && (theirs_.from != ours_.to || theirs_.to != ours_.from))
    return fail(errc::unreachable, index_of(theirs_.from) == index_of(ours_.to)
                                       ? "another process with that rank answered"
                                       : fmt::format("rank {} answered", index_of(theirs_.from)));
  if (!visit && theirs_.job != ours_.job)
    return fail(errc::unreachable, "a process of another job answered");
  if (auto difference = disagreement(ours_, theirs_); !difference.empty())
    return fail(errc::incompatible, std::move(difference));
  owner_.on_proven(*this);
}

void negotiation::proceed() {
  if (side_ == role::acceptor)
    return send(step::welcome);
  expected_ = step::welcome;
  send(step::proof, bytes_of(proof_of(role::dialer)));
}

proof negotiation::proof_of(role prover) const {
  return side_ == role::dialer ? prove(self_.secret, prover, ours_, theirs_)
                               : prove(self_.secret, prover, theirs_, ours_);
}

// A send that fails is followed by `on_closed`.
void negotiation::send(step kind, byte_view payload) {
  const frame_header header{
      .kind = static_cast<std::uint8_t>(kind), .tag = protocol_magic, .word = protocol_version};
  line_->send_packed(header, payload.size(), copy_of(payload));
}

void negotiation::on_closed(std::string cause) {
  fail(errc::unreachable, std::move(cause));
}

void negotiation::fail(errc code, std::string cause) {
  owner_.on_failed(*this, code, std::move(cause));
}

std::unique_ptr<channel> negotiation::release() {
  line_->deliver_to(nullptr);
  return std::move(line_);
}

} // namespace tutti::detail
