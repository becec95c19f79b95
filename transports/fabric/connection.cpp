// How a fabric's channel sends messages, and how it restores the order of those that arrive.

#include "transports/fabric/connection.hpp"

#include <algorithm>

namespace tutti::detail::fabric {

namespace {

constexpr std::size_t longest_immediate = frame_overhead + 1024;
using immediate_message = eager_ring::sealed<longest_immediate>;

/// Lays out a frame as a message, with zeros up to the end of its last word.
void fill(immediate_message& message, prefix first, const frame_header& header, byte_view payload) {
  auto& words = message.words;
  words[(frame_overhead + payload.size() - 1) / sizeof words[0]] = 0;
  words[0] = first.id | std::uint64_t{first.mark} << 32;
  words[1] = first.token;
  std::memcpy(words.data() + 2, &header, sizeof words[0]);
  words[3] = header.tag;
  words[4] = header.word;
  copy_bytes(reinterpret_cast<std::byte*>(words.data()) + frame_overhead, payload.data(),
             payload.size());
}
static_assert(frame_overhead == 5 * sizeof(std::uint64_t));

} // namespace

// -- Sending -------------------------------------------------------------------------------------

send_status connection::send_short(const frame_header& header, byte_view payload) {
  if (const auto size = frame_overhead + payload.size(); size <= immediate_) [[likely]] {
    burst_ = std::exchange(burst_poll_, worker_.polls) == worker_.polls ? burst_ + 1 : 1;
    if (burst_ > longest_plain_burst || batch_ != nullptr) [[unlikely]]
      return add_to_batch(header, payload);
    immediate_message message;
    fill(message, {their_id_, next_out_, their_token_}, header, payload);
    if (size <= in_ring_ && ring_->has_room() && ring_->write(message, size)) {
      next_out_ += sequence_step;
      if (!ring_->is_granted()) [[unlikely]]
        send_internal(message_kind::ring, {});
      return send_status::done;
    }
    if (first_->send_now(std::as_bytes(std::span{message.words}).first(size))) [[likely]] {
      next_out_ += sequence_step;
      return send_status::done;
    }
  }
  return send_whole(header, payload);
}

[[gnu::noinline]] send_status connection::send_whole(const frame_header& header,
                                                     byte_view payload) {
  if (const auto room = room_for(sends_ < most_sends); room != send_status::done)
    return room;
  return send_counted(compose(message_kind::frame, bytes_of(header), payload));
}

[[gnu::noinline]] send_status connection::send_packed(const frame_header& header, std::size_t size,
                                                      packer pack) {
  if (const auto room = room_for(sends_ < most_sends); room != send_status::done)
    return room;
  return send_counted(compose(task::type::send, message_kind::frame, bytes_of(header), size, pack));
}

send_status connection::send_continuation(const frame_header& header, byte_view payload) {
  if (const auto room = room_for(true); room != send_status::done)
    return room;
  return send_counted(compose(message_kind::frame, bytes_of(header), payload));
}

send_status connection::room_for(bool available) {
  if (phase_ >= phase::draining)
    return send_status::failed;
  wants_room_ |= !available;
  return available ? send_status::done : send_status::no_resource;
}

/// Sends one of the channel's own protocol messages. Unlike a frame, it is never refused.
void connection::send_internal(message_kind kind, byte_view head, byte_view rest) {
  if (phase_ == phase::open)
    send_composed(compose(kind, head, rest));
}

/// Makes the next message of the sequence.
task& connection::compose(task::type type, message_kind kind, byte_view head, std::size_t size,
                          packer fill) {
  send_batch();
  task& op = worker_.new_task(type, *this);
  op.send_buffer = &worker_.send_buffers.take();
  op.bytes = {op.send_buffer->data(), sizeof(prefix) + head.size() + size};
  const prefix first{.mark = next_out_ + static_cast<std::uint32_t>(kind)};
  next_out_ += sequence_step;
  std::memcpy(op.bytes.data(), &first, sizeof first);
  copy_bytes(op.bytes.data() + sizeof first, head.data(), head.size());
  fill(op.bytes.last(size));
  return op;
}

/// Where the library can fetch `body` itself, the task only refers to it. So send that at once.
task& connection::compose(message_kind kind, byte_view head, byte_view body) {
  const port_traits& traits = worker_.rail(0).traits();
  const auto size = sizeof(prefix) + head.size() + body.size();
  if (size <= traits.max_immediate || size > traits.max_joined)
    return compose(task::type::send, kind, head, body.size(), copy_of(body));
  task& op = compose(task::type::send, kind, head, 0, copy_of({}));
  op.lent = body;
  return op;
}

/// Unless it returns `posted`, the task is gone.
send_status connection::send_composed(task& op) {
  const auto status = start(op);
  if (status == send_status::posted) {
    sends_ += op.kind == task::type::send ? 1 : 0;
    return status;
  }
  worker_.free(op);
  if (status == send_status::failed)
    on_failure(worker_.rail(0).last_failure());
  return status;
}

send_status connection::send_counted(task& op) {
  const auto status = send_composed(op);
  if (status == send_status::posted)
    op.number = count_unsent();
  return status;
}

/// After `posted`, `on_ended` follows. Otherwise the task is the caller's to free.
send_status connection::start(task& op) {
  const auto status =
      phase_ == phase::open && backlog_.empty() ? launch(op) : send_status::no_resource;
  if (status != send_status::no_resource)
    return status;
  if (op.kind == task::type::send)
    op.append(std::exchange(op.lent, {}));
  backlog_.push_back(op);
  immediate_ = 0;
  has_completions_ = true;
  mark_busy();
  worker_.poll_again_soon();
  return send_status::posted;
}

send_status connection::launch(task& op) {
  peer& to = *peer_->peers[op.rail];
  auto status = send_status::failed;
  if (op.kind == task::type::write) {
    status = to.write(*op.remote, op.offset, op.bytes, op.local, op);
  } else if (op.kind == task::type::fetch) {
    status = to.fetch(op.landing->lent.get(), op.bytes, op);
    if (status != send_status::no_resource)
      static_cast<void>(op.landing->lent.release());
  } else if (op.send_buffer == nullptr) {
    status = to.read(*op.remote, op.offset, op.bytes, op.local, op);
  } else {
    port& adapter = worker_.rail(op.rail);
    // The message may be older than the peer's hello.
    std::memcpy(op.bytes.data() + offsetof(prefix, id), &their_id_, sizeof their_id_);
    std::memcpy(op.bytes.data() + offsetof(prefix, token), &their_token_, sizeof their_token_);
    if (op.kind == task::type::lend)
      status = to.lend(op.bytes, op.lent, op);
    else if (!op.lent.empty())
      status = to.send_joined(op.bytes, op.lent, op);
    else if (op.bytes.size() <= adapter.traits().max_immediate && to.send_now(op.bytes))
      return send_status::done;
    else if (const auto local = op.send_buffer->registered_with(adapter))
      status = to.send(op.bytes, *local, op);
    else if (op.rail == 0)
      on_failure(local.error());
  }
  if (status == send_status::posted)
    peer_->in_flight.push_back(op);
  return status;
}

/// Offers the backlog to the library again. A full rail does not hold up the others.
bool connection::retry() {
  bool worked = false;
  unsigned full = 0;
  linked_list<task> waiting;
  while (!backlog_.empty() && phase_ == phase::open) {
    task& op = take_front(backlog_);
    const auto status = (full >> op.rail & 1) == 0 ? launch(op) : send_status::no_resource;
    if (status == send_status::no_resource) {
      full |= 1U << op.rail;
      waiting.push_back(op);
      continue;
    }
    worked = true;
    if (status != send_status::posted)
      on_ended(op, status == send_status::done ? "" : worker_.rail(op.rail).last_failure());
  }
  backlog_.splice(backlog_.begin(), waiting);
  if (phase_ == phase::open && (full & 1) == 0)
    immediate_ = std::min(worker_.rail(0).traits().max_immediate, longest_immediate);
  if (full != 0)
    worker_.poll_again_soon();
  return worked;
}

void connection::on_ended(task& op, const std::string& failure) {
  const auto kind = op.kind;
  const auto rail = op.rail;
  const auto number = op.number;
  const auto part = op.bytes;
  incoming_put* const landing = op.landing;
  transfer_sink* const waiter = op.sink;
  worker_.free(op);
  has_completions_ = true;
  mark_busy();
  switch (kind) {
  case task::type::send:
    --sends_;
    return failure.empty() ? mark_sent(number) : on_failure(failure);
  case task::type::lend:
    return failure.empty() ? end_put(number) : on_failure(failure);
  case task::type::read_put:
    return on_read(*landing, rail, part, failure);
  case task::type::fetch:
    return on_fetched(*landing, failure);
  case task::type::read:
  case task::type::write:
    return end_access(*waiter, failure);
  case task::type::probe:
    return;
  }
}

std::uint64_t connection::count_unsent() {
  left_.push_back(false);
  count_posted();
  return posted();
}

void connection::mark_sent(std::uint64_t number) {
  if (number != 0)
    left_[number - reported_ - 1] = true;
}

bool connection::report() {
  if (!std::exchange(has_completions_, false))
    return false;
  const auto before = reported_;
  for (; !left_.empty() && left_.front(); left_.pop_front())
    ++reported_;
  if (reported_ != before)
    sink().on_sent(reported_);
  if (std::exchange(wants_room_, false))
    sink().on_room();
  return true;
}

// -- Receiving -----------------------------------------------------------------------------------

[[gnu::noinline]] void connection::on_unusual_message(prefix head, byte_view body, loan&& data) {
  if (phase_ == phase::closed)
    return;
  if (order_.pass(head.place()))
    return dispatch(head.kind(), body, std::move(data));
  order_.hold(head.place(), {head.kind(), {body.begin(), body.end()}, std::move(data)});
  mark_busy();
}

void connection::dispatch(message_kind kind, byte_view body, loan data) {
  if (kind == message_kind::frame && body.size() >= sizeof(frame_header))
    return on_frame(body);
  if (kind == message_kind::batch)
    return on_batch(body);
  if (kind == message_kind::ring)
    return on_ring(body);
  byte_reader in{body};
  if (offer_answer answer{}; kind == message_kind::answer && in.plain(answer) && in.rest.empty())
    return on_answer(answer);
  if (placement where{}; in.plain(where)) {
    if (kind == message_kind::piece && where.size == in.rest.size())
      return on_piece(where, body.subspan(sizeof where));
    if (kind == message_kind::offer && transfers_)
      return on_offer(where, in);
    if (kind == message_kind::loan && transfers_ && data)
      return on_loan(where, std::move(data));
  }
  on_failure("the peer does not speak Tutti's protocol");
}

bool connection::deliver_early_ones(int frames_left) {
  bool worked = false;
  for (; frames_left > 0 && phase_ != phase::calling; --frames_left, worked = true) {
    auto due = order_.take_due();
    if (!due)
      break;
    dispatch(due->kind, worker_.keep(std::move(due->body)), std::move(due->data));
  }
  return worked;
}

// -- Work after a poll ----------------------------------------------------------------------------

void connection::mark_busy() {
  if (!std::exchange(busy_, true))
    worker_.add_busy(*this);
}

bool connection::do_pending_work(int frames_left) {
  if (phase_ == phase::closed)
    return false;
  bool worked = !order_.empty() && deliver_early_ones(frames_left);
  send_batch();
  worked |= retry();
  worked |= send_pieces();
  worked |= report();
  if (phase_ != phase::draining || !drained())
    return worked;
  close();
  return true;
}

bool connection::has_work() const {
  if (phase_ == phase::closed || phase_ == phase::calling)
    return false;
  return has_completions_ || batch_ != nullptr || order_.holds_due() || can_send_pieces() ||
         (phase_ == phase::draining && (!deadline_.is_linked() || last_in_ == order_.next()));
}

bool connection::leave_if_idle() {
  busy_ = phase_ == phase::draining ||
          (phase_ == phase::open &&
           (has_completions_ || !order_.empty() || !backlog_.empty() || can_send_pieces()));
  return !busy_;
}

} // namespace tutti::detail::fabric
