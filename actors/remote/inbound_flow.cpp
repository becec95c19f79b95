#include "actors/remote/inbound_flow.hpp"

#include <caf/blocking_actor.hpp>
#include <caf/scheduled_actor.hpp>

namespace tutti::detail {

namespace {

constexpr duration first_check = std::chrono::microseconds{250};
constexpr duration longest_check_pause = std::chrono::milliseconds{50};

} // namespace

/// Tells its flow when the probe has left the mailbox.
class inbound_flow::probe_counter final : public consumption_counter {
public:
  explicit probe_counter(inbound_flow& of) : flow_(&of), total_(of.delivered_) { set_threshold(1); }

private:
  void on_threshold() override {
    flow_->context_->later([flow = flow_, total = total_] { flow->on_read(total); });
  }

  pointer flow_;
  std::uint64_t total_;
};

inbound_flow::inbound_flow(remote_context& context, courier_peers& peers,
                           consumption_tracker& mailboxes, process_id from, caf::actor_id to)
    : peer(from), id(to), context_(context.shared_from_this()), peers_(peers),
      mailboxes_(mailboxes), window_(std::max<std::uint64_t>(peers[from].limits.window, 1)),
      batch_(std::max<std::uint64_t>(window_ / 4, 1)) {
  set_threshold(batch_);
}

void inbound_flow::close() {
  open_ = false;
  next_check_.stop();
}

// -- Credit --------------------------------------------------------------------------------------

void inbound_flow::on_threshold() {
  context_->later([self = pointer{this}] { self->return_credit(); });
}

void inbound_flow::request_credit() {
  report_at_ = arrived_;
  return_credit();
}

void inbound_flow::return_credit() {
  if (!open_)
    return;
  const auto total = consumed();
  if (total != credited_)
    send_credit(total);
  const auto next_batch = total + batch_;
  set_threshold(report_at_ > total ? std::min(report_at_, next_batch) : next_batch);
}

void inbound_flow::send_credit(std::uint64_t consumed) {
  auto credit =
      make_control_letter(letter_kind::credit, id, consumed - std::exchange(credited_, consumed));
  credit->append(read_ - std::min(read_, consumed));
  peers_.send(peer, std::move(credit));
}

// -- Skipped messages ----------------------------------------------------------------------------

// The probe is the response to a request that was never made. An event-based actor drops it when it
// comes to it, whatever its behaviour, unless it is in `await`. A blocking one would keep it.
void inbound_flow::probe(const actor_ptr& actor) {
  if (probed_ || !actor || !open_)
    return;
  if (dynamic_cast<caf::scheduled_actor*>(actor->get()) != nullptr) {
    probed_ = actor.get();
    mailboxes_.deliver(actor, nullptr, unasked_response(), {}, caf::make_message(caf::ok_atom_v),
                       credit_token{*new probe_counter{*this}, 1});
  } else if (dynamic_cast<caf::blocking_actor*>(actor->get()) != nullptr) {
    probed_ = actor.get();
    context_->loop().start(next_check_, check_pause_ = first_check);
  }
}

// A blocking actor that waits for its mailbox has read all that was in there.
void inbound_flow::check_blocking_actor() {
  const actor_ptr actor = probed_.lock();
  if (!open_ || !actor || !window_is_full())
    return probed_.reset();
  if (static_cast<caf::blocking_actor*>(actor->get())->mailbox().blocked())
    return on_read(delivered_);
  check_pause_ = std::min(2 * check_pause_, longest_check_pause);
  context_->loop().start(next_check_, check_pause_);
}

void inbound_flow::on_read(std::uint64_t total) {
  const actor_ptr actor = std::exchange(probed_, {}).lock();
  if (!open_)
    return;
  read_ = total;
  send_credit(consumed());
  note_delivered(actor, 0);
}

} // namespace tutti::detail
