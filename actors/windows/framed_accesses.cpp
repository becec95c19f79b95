#include "actors/windows/framed_accesses.hpp"

#include "actors/windows/atomic_kernel.hpp"

namespace tutti::detail {

namespace {

// About what an endpoint needs to keep a frame, besides its body.
constexpr std::uint64_t cost_of_a_frame = 192;

} // namespace

void framed_accesses::send(window_step step, byte_view body, std::uint32_t detail) {
  link_.send({step, window_, origin_, detail}, body);
  unanswered_ += body.size() + cost_of_a_frame;
  unasked_ += body.size() + cost_of_a_frame;
}

void framed_accesses::expect(operation* op, std::uint64_t position, std::uint64_t length) {
  unanswered_ += length;
  due_.push_back({op, position, length, std::exchange(unasked_, 0) + length,
                  std::exchange(unasked_atomics_, 0)});
}

std::uint64_t framed_accesses::send_part(operation& op, const access_plan& plan,
                                         std::uint64_t position) {
  const std::size_t sent_per_byte = plan.atomic()     ? atomic_kernel::operands_per_byte(plan.how)
                                    : plan.answered() ? 0
                                                      : 1;
  std::array<std::byte, window_link::longest_body> body;
  std::size_t filled = 0;
  std::size_t taken = 0;
  plan.for_each_run(position, plan.size - position, [&](std::uint64_t offset, std::uint64_t run) {
    if (filled + sizeof(window_piece) > body.size())
      return false;
    auto room = body.size() - taken;
    if (sent_per_byte > 0)
      room = std::min(room, (body.size() - filled - sizeof(window_piece)) / sent_per_byte);
    const window_piece piece{offset, std::min(run, room - room % plan.how.element_size)};
    if (piece.length == 0)
      return false;
    std::memcpy(body.data() + filled, &piece, sizeof piece);
    filled += sizeof piece;
    plan.outgoing.read((position + taken) * sent_per_byte,
                       {body.data() + filled, piece.length * sent_per_byte});
    filled += piece.length * sent_per_byte;
    taken += piece.length;
    return piece.length == run;
  });
  send(plan.step, {body.data(), filled}, plan.atomic() ? detail_of(plan.how) : 0);
  bytes_ += taken;
  atomics_ += plan.atomic() ? 1 : 0;
  unasked_atomics_ += plan.atomic() ? 1 : 0;
  if (plan.answered())
    expect(&op, position, taken);
  confirm_if_much();
  return position + taken;
}

void framed_accesses::notify(const notice_body& notice) {
  send(window_step::notify, bytes_of(notice));
  confirm_if_much();
}

void framed_accesses::confirm_if_much() {
  if (unasked_ >= window_credit / 4)
    confirm();
}

void framed_accesses::confirm(operation* op) {
  if (unasked_ == 0 && op == nullptr)
    return;
  send(window_step::sync, {});
  expect(op, 0, 0);
}

bool framed_accesses::on_answer(byte_view body) {
  if (due_.empty() || body.size() != due_.front().length)
    return false;
  const due_answer answered = due_.front();
  due_.pop_front();
  unanswered_ -= answered.cost;
  atomics_ -= answered.atomics;
  if (answered.op == nullptr)
    return true;
  const auto plan = access_plan::of(*answered.op);
  plan.incoming.write(answered.position, body);
  if (!plan.answered() || answered.position + answered.length == plan.size)
    answered.op->succeed();
  return true;
}

void framed_accesses::disown(const operation& op) {
  for (due_answer& each : due_)
    if (each.op == &op)
      each.op = nullptr;
}

// The answers to one operation follow each other.
void framed_accesses::fail_all(const fault& why) {
  const operation* last = nullptr;
  for (const due_answer& each : std::exchange(due_, {}))
    if (each.op != nullptr && std::exchange(last, each.op) != each.op)
      each.op->fail(why);
  unanswered_ = unasked_ = atomics_ = unasked_atomics_ = 0;
}

} // namespace tutti::detail
