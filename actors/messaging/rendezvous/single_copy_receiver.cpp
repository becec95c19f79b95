// The receiver's side of a single copy between two processes of one host. The receiver reads chunks
// from the front of the message, and the sender writes them from the back. Each claims a chunk on a
// cursor in shared memory first, so a side that is busy just does less.

#include "actors/messaging/rendezvous/rendezvous_receiver.hpp"
#include "runtime/base/memcheck.hpp"

namespace tutti::detail {

namespace {

// Bounds a step, and so how long a small message waits behind a large one.
constexpr std::uint64_t largest_chunk = 512 << 10;
constexpr std::uint64_t largest_exchange_in_two_copies = 256 << 10;
constexpr std::uint64_t page_size = 4 << 10;

constexpr std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) {
  return (a + b - 1) / b;
}

/// Makes an even number of chunks, so that both sides copy as much. With only two, the receiver's
/// is a page larger, since the sender starts later and has to report back.
std::uint64_t chunk_size_for(std::uint64_t size) {
  const auto pairs =
      std::min<std::uint64_t>(divide_up(size, 2 * largest_chunk), claim_cursor::max_chunks / 2);
  return (divide_up(size, 2 * pairs * page_size) + (pairs == 1 ? 1 : 0)) * page_size;
}

} // namespace

/// Returns false if the data has to come through the channel instead.
bool rendezvous_receiver::begin_single_copy(transfer& entry) {
  const direct_path* path = writer_.direct();
  if (entry.source == 0 || entry.missing < least_single_copy || !entry.op.data.contiguous() ||
      path == nullptr || !path->usable())
    return false;
  // In an exchange, each side has mostly just written what it sends, and is about to write it
  // again. A single copy would draw those lines into the other's cache, and pin their pages.
  // Unless ranks outnumber CPUs, a collective has weighed that before it sends a message.
  const bool prefers_two_copies =
      entry.sender == sender_state::taking_turns ||
      (entry.sender == sender_state::receiving && entry.op.traffic_class == traffic::user);
  if (prefers_two_copies && entry.missing <= largest_exchange_in_two_copies)
    return false;
  if (entry.sender != sender_state::idle && entry.missing <= largest_chunk) {
    // The sender would not help, and each chunk costs a system call, so read the whole message.
    entry.unread = {0, entry.missing};
    writer_.send_control(header_of(frame_kind::single_copy, entry.id), bytes_of(shared_copy{}));
    move_to(copying_, entry);
  } else {
    move_to(awaiting_cursor_, entry);
    open_cursors();
  }
  return true;
}

void rendezvous_receiver::open_cursors() {
  while (!awaiting_cursor_.empty() && !free_cursors_.empty()) {
    transfer& entry = awaiting_cursor_.front();
    const auto size = entry.sender_may_write = entry.target.memory.size();
    const auto& plan =
        entry.plan.emplace(shared_copy{reinterpret_cast<std::uintptr_t>(entry.op.data.base), size,
                                       chunk_size_for(size), free_cursors_.back(), ++epoch_});
    free_cursors_.pop_back();
    writer_.direct()->admit_peer();
    writer_.direct()->inbound().cursors[plan.cursor].open(
        plan.epoch, {0, static_cast<std::uint32_t>(divide_up(size, plan.chunk_size))});
    writer_.send_control(header_of(frame_kind::single_copy, entry.id), bytes_of(plan));
    move_to(copying_, entry);
  }
}

byte_range rendezvous_receiver::claim(transfer& entry, std::uint32_t chunks) {
  if (!entry.plan)
    return std::exchange(entry.unread, {});
  auto& cursor = writer_.direct()->inbound().cursors[entry.plan->cursor];
  const auto won = cursor.claim_front(entry.plan->epoch, chunks);
  const auto part = entry.plan->bytes_of(won.first, won.last);
  entry.sender_may_write -= part.length;
  return part;
}

// Transfers are served round-robin, so that a small one passes a large one.
void rendezvous_receiver::copy_chunk() {
  while (!copying_.empty()) {
    transfer& entry = copying_.front();
    auto part = claim(entry, 1);
    if (part.length == 0) {
      move_to(awaiting_sender_, entry);
    } else if (writer_.direct()->read(entry.source + part.offset,
                                      entry.target.memory.subspan(part.offset, part.length))) {
      bytes_copied_ += part.length;
      move_to(copying_, entry);
      advance(entry, part.length);
      return;
    } else {
      part.length += claim(entry, claim_cursor::max_chunks).length;
      ask_for(entry, part);
    }
  }
}

bool rendezvous_receiver::on_chunk_written(const frame& arrived) {
  const auto report = arrived.as<write_report>();
  transfer* entry = transfers_.find(arrived.header().word);
  if (!report || entry == nullptr)
    return report.has_value();
  if (report->part.length > entry->sender_may_write ||
      !report->part.within(entry->target.memory.size()))
    return false;
  if (report->succeeded != 0)
    memcheck::written_from_outside(
        entry->target.memory.subspan(report->part.offset, report->part.length));
  entry->sender_may_write -= report->part.length;
  if (report->succeeded == 0 && !entry->abort_reason)
    ask_for(*entry, report->part);
  return advance(*entry, report->succeeded != 0 ? report->part.length : 0);
}

/// Whether every retraction that the sender has counted in shared memory has arrived as a frame. If
/// not, what was just read may come from a buffer that the sender had taken back.
bool rendezvous_receiver::all_retractions_seen() const {
  // The fence puts the reads of the sender's memory before the load of its count.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return writer_.direct()->inbound().retractions.load() == retractions_seen_;
}

/// Ends the sender's claims, unless the kernel is still copying one of them.
void rendezvous_receiver::stop_sender_writes(transfer& entry) {
  claim(entry, claim_cursor::max_chunks);
  if (entry.sender_may_write == 0)
    return;
  direct_path& path = *writer_.direct();
  write_gate& gate = path.inbound().gates[entry.plan->cursor];
  gate.shut();
  if (!path.peer_is_writing(gate))
    entry.sender_may_write = 0;
}

void rendezvous_receiver::poll_kernel_copies() {
  for (auto next = awaiting_kernel_.begin(); next != awaiting_kernel_.end();) {
    transfer& entry = *next++;
    stop_sender_writes(entry);
    finish_if_done(entry);
  }
}

} // namespace tutti::detail
