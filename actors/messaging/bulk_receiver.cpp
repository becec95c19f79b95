#include "actors/messaging/bulk_receiver.hpp"

#include "runtime/base/memcheck.hpp"
#include "transports/interface/native_access.hpp"

namespace tutti::detail {

namespace {

// Bounds a step, and so how long a small message waits behind a large one.
constexpr std::uint64_t largest_chunk = 512 << 10;
constexpr std::uint64_t page_size = 4 << 10;

constexpr std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) {
  return (a + b - 1) / b;
}

/// An even number of chunks, so that both sides get the same share; but for a page, since the
/// sender hears of the transfer later than we do and then has to report back.
std::uint64_t chunk_size_for(std::uint64_t size) {
  const auto pairs =
      std::min<std::uint64_t>(divide_up(size, 2 * largest_chunk), claim_cursor::max_chunks / 2);
  return (divide_up(size, 2 * pairs * page_size) + (pairs == 1 ? 1 : 0)) * page_size;
}

template <class T>
void move_to(owning_list<T>& list, T& element) {
  element.unlink();
  list.push_back(element);
}

} // namespace

bulk_receiver::transfer::transfer(operation& receive, const request_to_send& message)
    : op(receive), id(message.id), source(message.address),
      missing(std::min(message.size, receive.data.size)),
      target{region_key{id}, {receive.data.base, missing}} {}

bulk_receiver::bulk_receiver(outbox& wire) : wire_(wire) {
  for (std::uint32_t i = 0; i < claim_board::cursor_count; ++i)
    free_cursors_.push_back(i);
}

bool bulk_receiver::start(operation& op, const request_to_send& message, bool crossing) {
  if (transfers_.find(message.id) != nullptr)
    return false;
  op.id = message.id;
  transfer& job = held_.emplace_back(op, message);
  job.crossing = crossing;
  transfers_.try_insert(job.id, &job);
  if (!holding_)
    begin(job);
  return true;
}

void bulk_receiver::release() {
  holding_ = false;
  while (!held_.empty())
    begin(held_.front());
}

bool bulk_receiver::drained() const {
  return awaiting_cursor_.empty() && copying_.empty() && awaiting_sender_.empty() &&
         unconfirmed_.empty() && awaiting_kernel_.empty();
}

void bulk_receiver::begin(transfer& job) {
  const direct_path* path = wire_.line()->direct();
  if (job.source != 0 && job.missing >= least_single_copy && job.op.data.contiguous() &&
      path != nullptr && path->usable()) {
    if (job.crossing && job.missing <= largest_chunk)
      return begin_alone(job);
    move_to(awaiting_cursor_, job);
    open_cursors();
  } else {
    job.source = 0;
    move_to(awaiting_sender_, job);
    ask_for(job, {0, job.missing});
    settle(job);
  }
}

// -- Two copies ----------------------------------------------------------------------------------

void bulk_receiver::ask_for(transfer& job, byte_range part) {
  const bool exposed = job.op.data.contiguous() && wire_.line()->limits().max_put != 0;
  if (exposed)
    wire_.line()->expose(job.target);
  wire_.tell(
      header_of(frame_kind::clear_to_send, job.id),
      bytes_of(clear_to_send_body{.part = part, .exposed = exposed, .last = job.source == 0}));
}

// An id that is unknown here belongs to a receive that has given up. The peer is about to hear.

bool bulk_receiver::on_fragment(const frame& arrived) {
  transfer* job = transfers_.find(arrived.header().tag);
  if (job == nullptr)
    return true;
  const byte_range part{arrived.header().word, arrived.payload().size()};
  if (!part.within(job->target.memory.size()))
    return false;
  job->op.data.write(part.offset, arrived.payload());
  return advance(*job, part.length);
}

bool bulk_receiver::on_landed(std::uint64_t id, std::uint64_t size) {
  transfer* job = transfers_.find(id);
  if (job != nullptr && size == job->missing)
    memcheck::written_from_outside(job->target.memory);
  return job == nullptr || advance(*job, size);
}

// -- One copy ------------------------------------------------------------------------------------

// A sender that has its own reading to do would not take its share, and each chunk costs a system
// call.
void bulk_receiver::begin_alone(transfer& job) {
  job.unread = {0, job.missing};
  wire_.tell(header_of(frame_kind::share, job.id), bytes_of(shared_copy{}));
  move_to(copying_, job);
}

void bulk_receiver::open_cursors() {
  while (!awaiting_cursor_.empty() && !free_cursors_.empty()) {
    transfer& job = awaiting_cursor_.front();
    const auto size = job.contested = job.target.memory.size();
    const auto& plan =
        job.plan.emplace(shared_copy{reinterpret_cast<std::uintptr_t>(job.op.data.base), size,
                                     chunk_size_for(size), free_cursors_.back(), ++epoch_});
    free_cursors_.pop_back();
    wire_.line()->direct()->admit_peer();
    wire_.line()->direct()->inbound().cursors[plan.cursor].open(
        plan.epoch, {0, static_cast<std::uint32_t>(divide_up(size, plan.chunk_size))});
    wire_.tell(header_of(frame_kind::share, job.id), bytes_of(plan));
    move_to(copying_, job);
  }
}

byte_range bulk_receiver::claim(transfer& job, std::uint32_t chunks) {
  if (!job.plan)
    return std::exchange(job.unread, {});
  auto& cursor = wire_.line()->direct()->inbound().cursors[job.plan->cursor];
  const auto won = cursor.claim_front(job.plan->epoch, chunks);
  const auto part = job.plan->bytes_of(won.first, won.last);
  job.contested -= part.length;
  return part;
}

// Transfers take turns, so that a small one passes a large one.
void bulk_receiver::copy_chunk() {
  while (!copying_.empty()) {
    transfer& job = copying_.front();
    auto part = claim(job, 1);
    if (part.length == 0) {
      move_to(awaiting_sender_, job);
    } else if (wire_.line()->direct()->read(job.source + part.offset,
                                            job.target.memory.subspan(part.offset, part.length))) {
      bytes_copied_ += part.length;
      move_to(copying_, job);
      advance(job, part.length);
      return;
    } else {
      part.length += claim(job, claim_cursor::max_chunks).length;
      ask_for(job, part);
    }
  }
}

bool bulk_receiver::on_wrote(const frame& arrived) {
  const auto report = arrived.as<write_report>();
  transfer* job = transfers_.find(arrived.header().word);
  if (!report || job == nullptr)
    return report.has_value();
  if (report->part.length > job->contested || !report->part.within(job->target.memory.size()))
    return false;
  if (report->succeeded != 0)
    memcheck::written_from_outside(
        job->target.memory.subspan(report->part.offset, report->part.length));
  job->contested -= report->part.length;
  if (report->succeeded == 0 && !job->doom)
    ask_for(*job, report->part);
  return advance(*job, report->succeeded != 0 ? report->part.length : 0);
}

bool bulk_receiver::sender_stands_by_its_buffers() const {
  // Our reads of its memory come before this look.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return wire_.line()->direct()->inbound().retractions.load() == retractions_seen_;
}

void bulk_receiver::on_retracted(std::uint64_t id, const fault& cause) {
  ++retractions_seen_;
  if (transfer* job = transfers_.find(id)) {
    const auto why = job->doom.value_or(cause);
    if (still_landing(*job))
      job->doom = why;
    else
      remove(*job).fail(why);
  }
  while (!unconfirmed_.empty() && sender_stands_by_its_buffers())
    settle(unconfirmed_.front());
  open_cursors();
}

// -- Ending --------------------------------------------------------------------------------------

bool bulk_receiver::advance(transfer& job, std::uint64_t bytes) {
  if (bytes > job.missing)
    return false;
  job.missing -= bytes;
  settle(job);
  return true;
}

void bulk_receiver::settle(transfer& job) {
  if (job.contested != 0 || (job.missing != 0 && !job.doom))
    return;
  if (job.doom && still_landing(job))
    return;
  if (job.doom) {
    const bool revoked = job.doom->code == errc::revoked;
    wire_.tell(header_of(frame_kind::give_up, job.id, {}, {.tag = revoked ? 1U : 0U}));
    const fault why = std::move(*job.doom);
    remove(job).fail(why);
  } else if (job.source == 0) {
    remove(job).end_receive();
  } else if (sender_stands_by_its_buffers()) {
    wire_.tell(header_of(frame_kind::finished, job.id));
    remove(job).end_receive();
  } else {
    // What we read may have been taken back. The frame that says which is on its way.
    move_to(unconfirmed_, job);
  }
  open_cursors();
}

void bulk_receiver::abort(operation& op, const fault& why) {
  transfer& job = *transfers_.find(op.id);
  job.doom = why;
  shut_out_sender(job);
  if (job.contested != 0)
    move_to(awaiting_kernel_, job);
  settle(job);
}

/// Ends the sender's claims, unless the kernel is still copying one of them.
void bulk_receiver::shut_out_sender(transfer& job) {
  claim(job, claim_cursor::max_chunks);
  if (job.contested == 0)
    return;
  direct_path& path = *wire_.line()->direct();
  write_gate& gate = path.inbound().gates[job.plan->cursor];
  gate.shut();
  if (!path.peer_is_writing(gate))
    job.contested = 0;
}

void bulk_receiver::look_after_kernel() {
  for (auto next = awaiting_kernel_.begin(); next != awaiting_kernel_.end();) {
    transfer& job = *next++;
    shut_out_sender(job);
    settle(job);
  }
}

/// Lets no more puts in, and returns whether some that have begun are yet to end.
bool bulk_receiver::still_landing(const transfer& job) {
  wire_.line()->conceal(job.target.key);
  return wire_.line()->is_landing(job.target.key);
}

void bulk_receiver::stop_landing(const transfer& job) {
  if (still_landing(job))
    wire_.line()->native()->abandon();
}

void bulk_receiver::abort_all(const fault& why) {
  for (transfer* job : transfers_.values()) {
    stop_landing(*job);
    abort(job->op, why);
  }
}

void bulk_receiver::fail_all(const fault& why) {
  for (transfer* job : transfers_.values()) {
    shut_out_sender(*job);
    remove(*job).fail(why);
  }
}

operation& bulk_receiver::remove(transfer& job) {
  const std::unique_ptr<transfer> owned{transfers_.take(job.id)};
  stop_landing(job);
  if (job.plan) {
    free_cursors_.push_back(job.plan->cursor);
    if (direct_path* path = wire_.line()->direct())
      path->inbound().cursors[job.plan->cursor].draw_near();
  }
  return job.op;
}

void bulk_receiver::for_each(function_ref<void(operation&)> visit) {
  for (transfer* job : transfers_.values())
    visit(job->op);
}

} // namespace tutti::detail
