#include "actors/messaging/endpoint.hpp"

#include "actors/messaging/receive_pool.hpp"

namespace tutti::detail {

endpoint::endpoint(node_context& node, endpoint_table& table, receive_pool& pool, process_id peer)
    : pinned("tutti.endpoint", node.loop()), node_(node), table_(table), pool_(pool), peer_(peer),
      actives_(
          wire_, book_,
          credit::share(node.values(), node.peers().initial_ranks(), traffic::user).eager_bytes),
      flows_([&] {
        const auto make = [&](traffic lane) {
          const auto initial = credit::share(node.values(), node.peers().initial_ranks(), lane);
          return send_flow{lane, initial, wire_, bulk_out_, book_};
        };
        return std::array{make(traffic::user), make(traffic::collective), make(traffic::control)};
      }()),
      break_(wire_, bulk_in_, bulk_out_, node.self() < peer) {
  if (tracer* out = node.trace()) {
    wire_.trace_to(*out, peer);
    quick_lanes_ = 0;
  }
}

[[gnu::flatten]] void endpoint::run() {
  drain<arrived, start>();
  loop().run_if_next(pool_);
}

[[gnu::flatten]] void endpoint::accept_and_run(operation& op) {
  post_and_run<start>(op);
}

// -- Sending -------------------------------------------------------------------------------------

void endpoint::handle(start& message) {
  operation& op = message.op;
  if (op.kind > operation_kind::synchronous_send || refusal_) [[unlikely]]
    return start_other(op);
  // A branch is predicted, whereas an index has to be waited for.
  if (!(op.traffic_class == traffic::user ? flow(traffic::user).start(op)
                                          : flow(op.traffic_class).start(op))) [[unlikely]]
    pump();
}

[[gnu::noinline]] void endpoint::start_other(operation& op) {
  if (op.kind == operation_kind::flush && phase_ == phase::open)
    return book_.start_flush(op);
  if (refusal_)
    return op.fail(*refusal_);
  if (op.kind == operation_kind::recall)
    return recalls_.start(op);
  untagged_sent_.add(op.data.size);
  book_.enter(op);
  actives_.start(op);
  pump();
}

void endpoint::handle(interrupted& message) {
  operation& op = *message.op;
  // The peer may have carried out a recall already, so only its answer can end that.
  if (!is_ours(message) || op.kind == operation_kind::recall)
    return;
  if (op.kind == operation_kind::receive || op.kind == operation_kind::matched_receive) {
    if (message.why != interruption::cancel)
      bulk_in_.abort(op, fault::of(message.why));
  } else if (op.kind == operation_kind::flush || op.at == stage::leaving) {
    book_.interrupt(op, message.why);
  } else if (op.kind == operation_kind::active_send) {
    actives_.interrupt(op, message.why);
  } else if (op.at == stage::queued || op.at == stage::offered) {
    flow(op.traffic_class).interrupt(op, message.why);
  } else {
    bulk_out_.interrupt(op, message.why);
  }
  carry_on();
}

void endpoint::handle(revoked& message) {
  const auto end_those_of = [](context_id context) {
    return [context](operation& op) {
      if (op.traffic_class == traffic::user && op.address.context == context)
        op.interrupt(interruption::revoke);
    };
  };
  book_.for_each(end_those_of(message.theirs));
  flow(traffic::user).for_each(end_those_of(message.theirs));
  bulk_out_.for_each(end_those_of(message.theirs));
  bulk_in_.for_each(end_those_of(message.ours));
}

void endpoint::handle(tell& message) {
  if (phase_ < phase::said_goodbye)
    wire_.tell(message.header, message.body ? bytes_of(*message.body) : byte_view{});
}

void endpoint::handle(news& message) {
  if (phase_ < phase::said_goodbye)
    wire_.tell_long(header_of(message.kind, 0), std::move(message.bytes));
}

void endpoint::handle(mail& message) {
  if (refusal_)
    return;
  untagged_sent_.add(message.next->body.size());
  letters_.start(std::move(message.next));
  if (letters_.pump())
    loop().defer(next_slice_);
}

void endpoint::handle(sent& message) {
  book_.on_sent(message.count);
  carry_on();
}

void endpoint::handle(room&) {
  if (phase_ != phase::ended)
    wire_.reopen();
  carry_on();
}

// The queues take turns at going first, so that none can keep the channel to itself.
[[gnu::noinline]] void endpoint::pump() {
  constexpr unsigned queues = traffic_classes + 3;
  const bool idle = std::ranges::all_of(flows_, &send_flow::idle) && actives_.idle() &&
                    letters_.idle() && !bulk_out_.streaming();
  if (idle || !wire_.open())
    return;
  bool more = false;
  for (unsigned i = 0, first = turn_++; i < queues; ++i) {
    const auto queue = (first + i) % queues;
    more |= queue < traffic_classes        ? flows_[queue].pump()
            : queue == traffic_classes     ? actives_.pump()
            : queue == traffic_classes + 1 ? letters_.pump()
                                           : bulk_out_.pump();
  }
  if (more)
    loop().defer(next_slice_);
}

void endpoint::carry_on() {
  if (phase_ == phase::ended)
    return;
  pump();
  if (extension_ && extension_->has_work) [[unlikely]]
    extension_->pump();
  if (bulk_in_.wants_to_copy() || bulk_out_.wants_to_copy())
    loop().defer(next_slice_);
  if (bulk_in_.awaits_kernel() && !next_look_.is_linked())
    loop().start(next_look_, time_for_a_copy);
  if (break_.under_way() && phase_ < phase::said_goodbye && extension_idle())
    break_.advance();
  if (phase_ != phase::open)
    wind_down();
}

// What we can read comes first: if the peer is sending too, it is busy with its own reading.
void endpoint::handle(resume&) {
  if (phase_ == phase::ended)
    return;
  if (!next_look_.is_linked())
    bulk_in_.look_after_kernel();
  if (bulk_in_.wants_to_copy())
    bulk_in_.copy_chunk();
  else if (bulk_out_.wants_to_copy())
    bulk_out_.copy_chunk();
  carry_on();
}

// -- Receiving -----------------------------------------------------------------------------------

void endpoint::handle(arrived& message) {
  const frame_header& header = message.lease.header();
  if (kind_of(header) != frame_kind::eager || header.traffic >= quick_lanes_ ||
      phase_ >= phase::giving_up) [[unlikely]]
    return receive_slow(message.lease);
  eager_received_.add(message.lease.payload().size());
  pool_.post<receive_pool::arrived>(std::move(message.lease), peer_);
}

[[gnu::noinline]] void endpoint::receive_slow(frame& lease) {
  if (channel_trace* trace = wire_.trace())
    trace->on_arrived(lease);
  note_sign_of_life();
  const frame_kind kind = kind_of(lease.header());
  const bool for_pool = kind <= frame_kind::active && lease.header().traffic < traffic_classes &&
                        phase_ < phase::giving_up;
  if (for_pool && kind == frame_kind::eager)
    eager_received_.add(lease.payload().size());
  else
    ++other_frames_;
  // An announced message counts once it is matched.
  if (kind == frame_kind::active || kind == frame_kind::letter || kind == frame_kind::window)
    others_received_.add(lease.payload().size());
  else if (kind == frame_kind::letter_part)
    others_received_.bytes += lease.payload().size();
  if (for_pool)
    pool_.post<receive_pool::arrived>(std::move(lease), peer_);
  else
    on_other_frame(lease);
}

void endpoint::on_other_frame(frame& lease) {
  const auto kind = kind_of(lease.header());
  if (phase_ == phase::ended || (phase_ == phase::giving_up && kind != frame_kind::wrote))
    return;
  if (frame_handler* handler = table_.handler_for(kind))
    return handler->on_frame(std::move(lease), peer_);
  if (lease.header().traffic >= traffic_classes || !dispatch(lease))
    give_up(protocol_broken(lease.header()));
  carry_on();
}

bool endpoint::dispatch(const frame& lease) {
  const auto word = lease.header().word;
  switch (kind_of(lease.header())) {
  case frame_kind::credit:
  case frame_kind::want:
  case frame_kind::unwant:
  case frame_kind::offer_answer:
    return flows_[lease.header().traffic].on_frame(lease, peer_);
  case frame_kind::clear_to_send:
    return bulk_out_.on_clear_to_send(lease);
  case frame_kind::share:
    return bulk_out_.on_share(lease);
  case frame_kind::fragment:
    return bulk_in_.on_fragment(lease);
  case frame_kind::wrote:
    return bulk_in_.on_wrote(lease);
  case frame_kind::withdrawn:
    if (word == eager_id)
      recalls_.on_answer(lease.header().tag != 0);
    else
      bulk_out_.on_failed(word, fault::of(interruption::cancel));
    return true;
  case frame_kind::give_up:
    bulk_out_.on_failed(word, lease.header().tag == 1
                                  ? fault::of(interruption::revoke)
                                  : fault{errc::peer_gave_up, "the receiver gave up"});
    return true;
  case frame_kind::finished:
    bulk_out_.on_finished(word);
    return true;
  case frame_kind::active_done:
    actives_.on_done(word);
    return true;
  case frame_kind::active_refused:
    actives_.on_refused(word);
    return true;
  case frame_kind::resumed:
    if (extension_)
      extension_->on_new_line();
    [[fallthrough]];
  case frame_kind::pause:
  case frame_kind::drained:
  case frame_kind::last:
    if (!break_.on_frame(kind_of(lease.header())))
      return false;
    if (break_.over())
      part();
    return true;
  case frame_kind::ping:
    if (phase_ < phase::said_goodbye)
      wire_.tell(header_of(frame_kind::pong, 0));
    return true;
  case frame_kind::pong:
    return true;
  case frame_kind::flush:
    wire_.tell(header_of(frame_kind::flushed, word));
    return true;
  case frame_kind::flushed:
    book_.on_flushed(word);
    return true;
  case frame_kind::closing:
    on_peer_closing();
    return true;
  case frame_kind::goodbye:
    on_goodbye(word);
    return true;
  default:
    return false;
  }
}

void endpoint::handle(matched& message) {
  if (phase_ >= phase::closing)
    return message.op.fail(*refusal_);
  others_received_.add(message.message.size);
  if (!bulk_in_.start(message.op, message.message, bulk_out_.announced() != 0)) {
    message.op.fail(protocol_broken());
    give_up(protocol_broken());
  }
  carry_on();
}

void endpoint::handle(landed& message) {
  note_sign_of_life();
  if (!bulk_in_.on_landed(static_cast<std::uint64_t>(message.key), message.size))
    give_up(protocol_broken());
  carry_on();
}

void endpoint::handle(retracted& message) {
  if (phase_ != phase::ended)
    bulk_in_.on_retracted(message.id, message.revoked
                                          ? fault::of(interruption::revoke)
                                          : fault{errc::peer_gave_up, "the sender gave up"});
  carry_on();
}

// -- Liveness ------------------------------------------------------------------------------------

void endpoint::handle(watch& message) {
  watch_ = message.serial;
  quick_lanes_ = 0;
}

void endpoint::note_sign_of_life() {
  if (!watch_) [[likely]]
    return;
  if (wire_.trace() == nullptr)
    quick_lanes_ = traffic_classes;
  table_.notify(&peer_observer::on_sign_of_life, peer_, *watch_);
  watch_.reset();
}

void endpoint::handle(ask_unsent&) {
  table_.notify(&peer_observer::on_unsent, peer_, !all_sent());
}

// -- Reporting -----------------------------------------------------------------------------------

std::uint64_t endpoint::total(std::uint64_t (send_flow::*counter)() const) const {
  std::uint64_t sum = 0;
  for (const send_flow& each : flows_)
    sum += (each.*counter)();
  return sum;
}

void endpoint::report(state_report& out) const {
  out["peer"] = index_of(peer_);
  out["transport"] = std::string{line_ ? line_->limits().transport : "none"};
  out["rails"] = std::uint64_t{line_ ? line_->rails() : 0};
  if (incarnation_of(peer_) != 0)
    out["peer_incarnation"] = incarnation_of(peer_);
  out["messages_sent"] = total(&send_flow::messages_sent) + untagged_sent_.messages;
  out["bytes_sent"] = total(&send_flow::bytes_sent) + untagged_sent_.bytes;
  out["messages_received"] = eager_received_.messages + others_received_.messages;
  out["bytes_received"] = eager_received_.bytes + others_received_.bytes;
  out["backlog"] = total(&send_flow::backlog);
  out["frames_sent"] = wire_.frames_sent();
  out["frames_received"] = frames_received();
  out["channel_stalls"] = wire_.stalls();
  out["eager_sent"] = total(&send_flow::eager_sent);
  out["announced"] = total(&send_flow::announced);
  out["backlogged"] = total(&send_flow::backlogged);
  out["times_starved"] = total(&send_flow::times_starved);
  out["active_sent"] = actives_.sent();
  out["letters_sent"] = letters_.sent();
  out["sends_awaiting_peer"] = bulk_out_.announced();
  out["receives_under_way"] = bulk_in_.under_way();
  out["single_copy_bytes"] = bulk_in_.bytes_copied() + bulk_out_.bytes_copied();
}

} // namespace tutti::detail
