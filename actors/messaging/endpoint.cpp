#include "actors/messaging/endpoint.hpp"

#include "actors/messaging/receive_pool.hpp"

namespace tutti::detail {

endpoint::endpoint(node_context& node, endpoint_table& table, receive_pool& pool, process_id peer)
    : pinned("tutti.endpoint", node.loop()), node_(node), table_(table), pool_(pool), peer_(peer),
      actives_(writer_, flushes_,
               credit::per_sender(node.values(), node.peers().initial_ranks(), traffic::user)
                   .eager_bytes),
      queues_([&] {
        const auto make = [&](traffic traffic_class) {
          const auto initial =
              credit::per_sender(node.values(), node.peers().initial_ranks(), traffic_class);
          return send_queue{traffic_class, initial, writer_, rendezvous_out_, flushes_};
        };
        return std::array{make(traffic::user), make(traffic::collective), make(traffic::control)};
      }()),
      quiesce_(writer_, rendezvous_in_, rendezvous_out_, node.self() < peer) {
  if (tracer* out = node.trace()) {
    writer_.trace_to(*out, peer);
    fast_classes_ = 0;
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
  // Testing for user traffic is faster than indexing, since the processor predicts the branch.
  if (!(op.traffic_class == traffic::user ? queue_of(traffic::user).start(op)
                                          : queue_of(op.traffic_class).start(op))) [[unlikely]]
    pump();
}

void endpoint::handle(attempted& message) {
  send_attempt& attempt = message.attempt;
  if (refusal_) [[unlikely]]
    return;
  const auto status = queue_of(attempt.traffic_class).try_at_once(attempt);
  attempt.taken = frame_writer::taken(status);
  if (status == send_status::posted) [[unlikely]]
    attempt.unfinished = await_sent(attempt);
}

[[gnu::noinline]] operation* endpoint::await_sent(const send_attempt& taken) {
  operation* const op = taken.make_operation(node_);
  op->owning_actor = this;
  queue_of(taken.traffic_class).await_sent(*op);
  return op;
}

[[gnu::noinline]] void endpoint::start_other(operation& op) {
  if (op.kind == operation_kind::flush && phase_ == phase::open)
    return flushes_.start_flush(op);
  if (refusal_)
    return op.fail(*refusal_);
  if (op.kind == operation_kind::recall)
    return recalls_.start(op);
  untagged_sent_.add(op.data.size);
  flushes_.enter(op);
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
      rendezvous_in_.abort(op, fault::of(message.why));
  } else if (op.kind == operation_kind::flush || op.at == operation_phase::in_channel) {
    flushes_.interrupt(op, message.why);
  } else if (op.kind == operation_kind::active_send) {
    actives_.interrupt(op, message.why);
  } else if (op.at == operation_phase::queued || op.at == operation_phase::offered) {
    queue_of(op.traffic_class).interrupt(op, message.why);
  } else {
    rendezvous_out_.interrupt(op, message.why);
  }
  make_progress();
}

void endpoint::handle(revoked& message) {
  const auto end_those_of = [](context_id context) {
    return [context](operation& op) {
      if (op.traffic_class == traffic::user && op.address.context == context)
        op.interrupt(interruption::revoke);
    };
  };
  flushes_.for_each(end_those_of(message.theirs));
  queue_of(traffic::user).for_each(end_those_of(message.theirs));
  rendezvous_out_.for_each(end_those_of(message.theirs));
  rendezvous_in_.for_each(end_those_of(message.ours));
}

void endpoint::handle(send_control& message) {
  if (phase_ < phase::said_goodbye)
    writer_.send_control(message.header, message.body ? bytes_of(*message.body) : byte_view{});
}

void endpoint::handle(update& message) {
  if (phase_ >= phase::said_goodbye)
    return;
  if (message.urgent)
    writer_.send_long_control(header_of(message.kind, 0), std::move(message.bytes));
  else
    writer_.send_before_next(header_of(message.kind, 0), std::move(message.bytes));
}

void endpoint::handle(send_letter& message) {
  if (refusal_)
    return;
  untagged_sent_.messages += letters_in(message.next->header);
  untagged_sent_.bytes += message.next->body.size();
  letters_.start(std::move(message.next));
  if (letters_.pump())
    loop().defer(next_slice_);
}

void endpoint::handle(sent& message) {
  flushes_.on_sent(message.count);
  make_progress();
}

void endpoint::handle(room&) {
  if (phase_ != phase::ended)
    writer_.reopen();
  make_progress();
}

// The queues go first in rotation, so that none can keep the channel to itself.
[[gnu::noinline]] void endpoint::pump() {
  constexpr unsigned queues = traffic_classes + 3;
  const bool idle = std::ranges::all_of(queues_, &send_queue::idle) && actives_.idle() &&
                    letters_.idle() && !rendezvous_out_.streaming();
  if (idle || !writer_.open())
    return;
  bool more = false;
  for (unsigned i = 0, first = first_queue_++; i < queues; ++i) {
    const auto queue = (first + i) % queues;
    more |= queue < traffic_classes        ? queues_[queue].pump()
            : queue == traffic_classes     ? actives_.pump()
            : queue == traffic_classes + 1 ? letters_.pump()
                                           : rendezvous_out_.pump();
  }
  if (more)
    loop().defer(next_slice_);
}

void endpoint::make_progress() {
  if (phase_ == phase::ended)
    return;
  pump();
  if (extension_ && extension_->has_work) [[unlikely]]
    extension_->pump();
  if (rendezvous_in_.wants_to_copy() || rendezvous_out_.wants_to_copy())
    loop().defer(next_slice_);
  if (rendezvous_in_.awaits_kernel() && !copy_poll_.is_linked())
    loop().start(copy_poll_, copy_poll_interval);
  if (quiesce_.under_way() && phase_ < phase::said_goodbye && extension_idle())
    quiesce_.advance();
  if (phase_ != phase::open)
    advance_close();
}

// Reading comes before writing: if the peer is sending too, it is busy with its own reading.
void endpoint::handle(resume&) {
  if (phase_ == phase::ended)
    return;
  if (!copy_poll_.is_linked())
    rendezvous_in_.poll_kernel_copies();
  if (rendezvous_in_.wants_to_copy())
    rendezvous_in_.copy_chunk();
  else if (rendezvous_out_.wants_to_copy())
    rendezvous_out_.copy_chunk();
  make_progress();
}

// -- Receiving -----------------------------------------------------------------------------------

inline bool endpoint::takes_fast_path(const frame_header& header) const {
  return usually(kind_of(header) == frame_kind::eager) && usually(header.traffic < fast_classes_) &&
         usually(phase_ < phase::aborting);
}

// Most handlers may use the channel or close it, and so must wait until it has returned. Those of
// an eager message need not. The pool runs once this actor is idle again, so its answers wait too.
[[gnu::hot, gnu::flatten]] void endpoint::on_frame(frame&& incoming) {
  if (takes_fast_path(incoming.header()) && post_if_idle<passing>(incoming)) [[likely]]
    pool_.take_and_run(incoming, peer_);
  else
    post<arrived>(std::move(incoming));
}

void endpoint::handle(arrived& message) {
  if (!takes_fast_path(message.incoming.header())) [[unlikely]]
    return receive_slow(message.incoming);
  eager_received_.add(message.incoming.payload().size());
  pool_.post<receive_pool::arrived>(std::move(message.incoming), peer_);
}

[[gnu::noinline]] void endpoint::receive_slow(frame& incoming) {
  if (frame_trace* trace = writer_.trace())
    trace->draw(false, incoming.header(), incoming.payload());
  note_sign_of_life();
  const frame_kind kind = kind_of(incoming.header());
  const bool for_pool =
      goes_to_pool(kind) && incoming.header().traffic < traffic_classes && phase_ < phase::aborting;
  if (const auto size = eager_size(incoming.header(), incoming.payload()); size && for_pool)
    eager_received_.add(*size);
  else
    ++other_frames_;
  // A rendezvous message is counted when it is matched.
  if (kind == frame_kind::active || kind == frame_kind::letter || kind == frame_kind::window) {
    others_received_.messages += letters_in(incoming.header());
    others_received_.bytes += incoming.payload().size();
  } else if (kind == frame_kind::letter_part) {
    others_received_.bytes += incoming.payload().size();
  }
  if (for_pool)
    pool_.post<receive_pool::arrived>(std::move(incoming), peer_);
  else
    on_other_frame(incoming);
}

void endpoint::on_other_frame(frame& incoming) {
  const auto kind = kind_of(incoming.header());
  if (phase_ == phase::ended || (aborted() && kind != frame_kind::chunk_written))
    return;
  if (frame_handler* handler = table_.handler_for(kind))
    return handler->on_frame(std::move(incoming), peer_);
  if (incoming.header().traffic >= traffic_classes || !dispatch(incoming)) {
    abort_connection(protocol_broken(incoming.header()));
  } else if (kind == frame_kind::clear_to_send) {
    // In an exchange the peer's request often comes with its clearance. Our data waits for the end
    // of the step, so that our clearance need not follow it, and both directions are busy at once.
    return loop().defer(next_slice_);
  }
  make_progress();
}

bool endpoint::dispatch(const frame& incoming) {
  const auto word = incoming.header().word;
  switch (kind_of(incoming.header())) {
  case frame_kind::loan:
    review_loans_later();
    [[fallthrough]];
  case frame_kind::credit:
  case frame_kind::receive_posted:
  case frame_kind::receive_gone:
  case frame_kind::page_end:
  case frame_kind::offer_answer:
    return queues_[incoming.header().traffic].on_frame(incoming, peer_);
  case frame_kind::clear_to_send:
    return rendezvous_out_.on_clear_to_send(incoming);
  case frame_kind::single_copy:
    return rendezvous_out_.on_single_copy(incoming);
  case frame_kind::fragment:
    return rendezvous_in_.on_fragment(incoming);
  case frame_kind::chunk_written:
    return rendezvous_in_.on_chunk_written(incoming);
  case frame_kind::withdrawn:
    if (word == eager_id)
      recalls_.on_answer(incoming.header().tag != 0);
    else
      rendezvous_out_.on_failed(word, fault::of(interruption::cancel));
    return true;
  case frame_kind::receive_aborted:
    rendezvous_out_.on_failed(word, incoming.header().tag == 1
                                        ? fault::of(interruption::revoke)
                                        : fault{errc::peer_gave_up, "the receiver gave up"});
    return true;
  case frame_kind::finished:
    rendezvous_out_.on_finished(word);
    return true;
  case frame_kind::active_done:
    actives_.on_done(word);
    return true;
  case frame_kind::active_refused:
    actives_.on_refused(word);
    return true;
  case frame_kind::resumed:
    if (extension_)
      extension_->on_new_channel();
    [[fallthrough]];
  case frame_kind::pause:
  case frame_kind::drained:
  case frame_kind::last_frame:
    if (!quiesce_.on_frame(kind_of(incoming.header())))
      return false;
    if (quiesce_.over())
      close_for_quiesce();
    return true;
  case frame_kind::ping:
    if (phase_ < phase::said_goodbye)
      writer_.send_control(header_of(frame_kind::pong, 0));
    return true;
  case frame_kind::pong:
    return true;
  case frame_kind::flush:
    writer_.send_control(header_of(frame_kind::flushed, word));
    return true;
  case frame_kind::flushed:
    flushes_.on_flushed(word);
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
  auto sender = rendezvous_out_.under_way() != 0 ? sender_state::receiving : sender_state::idle;
  if (node_.threads().is_crowded())
    sender = table_.rendezvous_sends != 0 || message.op.traffic_class == traffic::collective
                 ? sender_state::taking_turns
                 : sender_state::without_cpu;
  if (!rendezvous_in_.start(message.op, message.message, sender)) {
    message.op.fail(protocol_broken());
    abort_connection(protocol_broken());
  }
  make_progress();
}

void endpoint::handle(landed& message) {
  ++other_frames_;
  note_sign_of_life();
  if (!rendezvous_in_.on_landed(static_cast<std::uint64_t>(message.key), message.size))
    abort_connection(protocol_broken());
  make_progress();
}

void endpoint::handle(retracted& message) {
  if (phase_ != phase::ended)
    rendezvous_in_.on_retracted(message.id, message.revoked
                                                ? fault::of(interruption::revoke)
                                                : fault{errc::peer_gave_up, "the sender gave up"});
  make_progress();
}

// Answers whether every message to self has come that can come without a receive.
void endpoint::handle(ask_looped_back&) {
  pool_.post<receive_pool::wildcards_due>(
      writer_.open() && writer_.frames_sent() == frames_received() && !next_slice_.is_linked() &&
      !queue_of(traffic::user).awaits_loan());
}

// -- Liveness ------------------------------------------------------------------------------------

void endpoint::handle(watch& message) {
  watch_ = message.serial;
  fast_classes_ = 0;
}

void endpoint::note_sign_of_life() {
  if (!watch_) [[likely]]
    return;
  if (writer_.trace() == nullptr)
    fast_classes_ = traffic_classes;
  table_.notify(&peer_observer::on_sign_of_life, peer_, *watch_);
  watch_.reset();
}

} // namespace tutti::detail
