#include "transports/multirail/rail.hpp"

namespace tutti::detail::rails {

rail::rail(listener& user, std::uint32_t number, std::unique_ptr<channel> made)
    : id(number), chan(std::move(made)), user_(user) {
  chan->deliver_to(this);
}

void rail::send_signal(const frame_header& header) {
  signals.add(frame_header{header});
  clear_signals();
}

void rail::send_receipt() {
  in.receipt_due = true;
  in.unreported = 0;
  clear_signals();
}

void rail::send_queued_signals() {
  while (!blocked && !signals.empty() && took(chan->send_short(signals.front(), {})))
    signals.pop_front();
  if (!blocked && in.receipt_due &&
      took(chan->send_short(header_of(signal::receipt, in.received), {}))) {
    in.receipt_due = false;
    in.reported = in.received;
  }
}

void rail::on_sent(std::uint64_t count) {
  out.left = count;
  user_.on_progress(*this);
}

void rail::on_room() {
  blocked = false;
  user_.on_progress(*this);
}

} // namespace tutti::detail::rails
