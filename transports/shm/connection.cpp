#include "transports/shm/connection.hpp"

#include "runtime/base/descriptor_passing.hpp"
#include "runtime/progress/working_set.hpp"

#include <algorithm>

#include <sys/epoll.h>
#include <sys/socket.h>

namespace tutti::detail::shm {

namespace {

constexpr channel_limits shm_limits{
    .transport = "shm", .max_short = ring::max_payload, .max_packed = ring::max_payload};

// Sent on the socket by an acceptor that lacks the resources to map the segment.
constexpr char try_again = '?';

// Sent on the socket by an end whose closing must not be taken for its death.
constexpr char breaking_off = '-';

} // namespace

connection::connection(transport_state& common, unique_fd socket, mapped_segment shared)
    : channel(shm_limits), common_(common),
      socket_(common.owner, std::move(socket), [this](std::uint32_t) { on_socket(); }) {
  socket_.await(EPOLLIN);
  if (shared)
    attach(std::move(shared), 0);
}

connection::~connection() {
  std::erase(common_.active, this);
  std::ranges::replace(common_.all, this, nullptr);
  common_.owner.forget(*this);
  // Tells the peer even if a forked child still has the socket.
  ::shutdown(socket_.fd(), SHUT_RDWR);
}

void connection::attach(mapped_segment shared, std::size_t side) {
  state_ = state::open;
  segment_ = std::move(shared);
  ours_ = &segment_->sides[side];
  theirs_ = &segment_->sides[1 - side];
  reader_ = ring_reader{ours_->inbox};
  writer_ = ring_writer{theirs_->inbox};
  pages_ = ring_pages{theirs_->inbox};
  reply_slot_ = reply_slot{segment_->reply_slot, static_cast<std::uint32_t>(side)};
  memory_.emplace(socket_.fd(), common_.single_copy, ours_->claims, theirs_->claims);
  auto place = std::ranges::find(common_.all, nullptr);
  if (place == common_.all.end())
    place = common_.all.emplace(place);
  *place = this;
  ours_->number = static_cast<std::uint32_t>(place - common_.all.begin());
  activate();
}

// -- Sending -------------------------------------------------------------------------------------

[[gnu::hot]] send_status connection::send_short(const frame_header& header, byte_view payload) {
  if (payload.size() > least_max_short) [[unlikely]]
    return send_bulk(header, payload);
  if (state_ != state::open) [[unlikely]]
    return refuse();
  if (replies_in_slot())
    reply_slot_.write(header, payload, writer_.label_for(payload.size()), writer_.written());
  else if (!writer_.write_short(header, payload)) [[unlikely]]
    return refuse();
  return notify_peer();
}

[[gnu::noinline]] send_status connection::send_bulk(const frame_header& header, byte_view payload) {
  return state_ == state::open && writer_.write(header, payload) ? end_bulk_write(payload.size())
                                                                 : refuse();
}

send_status connection::send_packed(const frame_header& header, std::size_t size, packer pack) {
  return state_ == state::open && writer_.write(header, size, pack) ? end_bulk_write(size)
                                                                    : refuse();
}

inline send_status connection::end_bulk_write(std::size_t size) {
  const send_status sent = notify_peer();
  if (size > least_max_short)
    pages_.note_written(size, writer_.offset());
  return sent;
}

// Wakes the peer if it sleeps. A fence would wait for the frame's cache line, and without one we
// miss only a peer that is falling asleep just now. So one fenced check at the next step, in
// `end_burst`, serves a whole burst.
inline send_status connection::notify_peer() {
  in_burst_ = true;
  if (usually(active_) && usually(common_.always_steps_again))
    ring_if_wanted(segment::frames);
  else
    wake_peer_for(segment::frames);
  return send_status::done;
}

void connection::end_burst() {
  in_burst_ = false;
  if (usually(common_.always_steps_again))
    wake_peer_for(segment::frames);
  writer_.end_burst();
}

[[gnu::noinline]] send_status connection::refuse() {
  if (state_ > state::open)
    return send_status::failed;
  blocked_ = true;
  activate();
  return send_status::no_resource;
}

// We write a ring and then read the peer's `wake_for`; it writes that and then reads the ring. With
// a fence on each side, one of us sees the other.
inline void connection::wake_peer_for(std::uint32_t events) {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  ring_if_wanted(events);
}

inline void connection::ring_if_wanted(std::uint32_t events) {
  if ((theirs_->wake_for.load(std::memory_order_relaxed) & events) != 0) [[unlikely]]
    ring_doorbell();
}

// A peer that is awake sees the mark, and then withdraws its request itself.
[[gnu::hot, gnu::noinline]] void connection::ring_doorbell() {
  if ((!their_ready_set_ || their_ready_set_->mark(theirs_->number)) &&
      theirs_->wake_for.exchange(0, std::memory_order_relaxed) != 0)
    ::send(socket_.fd(), "!", 1, MSG_NOSIGNAL);
}

// -- Receiving -----------------------------------------------------------------------------------

[[gnu::hot]] bool connection::work() {
  quiet_ = false;
  if (rarely(blocked_) && writer_.refresh()) {
    blocked_ = false;
    sink().on_room();
  }
  if (has_frame()) [[likely]] {
    if (!read_frames()) [[unlikely]] {
      abort();
      close("the peer corrupted shared memory", close_reason::broken);
    }
  } else if (state_ == state::hung_up) {
    close("connection closed", why_closed_);
  }
  if (rarely(reader_.owes_credit()) || rarely(replies_in_ring()))
    common_.owner.flush_soon(*this);
  return true;
}

inline bool connection::read_frames() {
  const auto deliver = [this](frame&& arrived) { sink().on_frame(std::move(arrived)); };
  if (reply_slot_.has_frame(reader_.taken())) {
    const bool valid = reply_slot_.read(deliver);
    writer_.note_arrival(reader_.taken(), reply_slot_.seen());
    return valid;
  }
  bool slot_valid = true;
  const bool valid = reader_.read([&](frame&& arrived) {
    // The reply slot may hold an earlier frame, which is sure to be visible only once this cell is.
    if (reply_slot_.has_frame(reader_.taken() - 1)) [[unlikely]]
      slot_valid = reply_slot_.read(deliver);
    if (slot_valid)
      deliver(std::move(arrived));
  });
  writer_.note_arrival(reader_.taken(), reader_.seen());
  return valid && slot_valid;
}

// By now the actors have handled what `work` gave them.
[[gnu::hot]] void connection::flush(bool) {
  if (reader_.return_credit())
    wake_peer_for(segment::room);
  if (replies_in_ring())
    writer_.expect_reply();
}

void connection::on_socket() {
  if (!segment_) {
    auto taken = take_segment(socket_.fd());
    if (!taken && taken.error().code() == errc::out_of_resources)
      ::send(socket_.fd(), &try_again, 1, MSG_NOSIGNAL);
    if (!taken)
      close(taken.error().message().c_str(), close_reason::broken);
    else if (*taken)
      attach(std::move(*taken), 1);
    return;
  }
  std::array<char, 64> rings{};
  const auto got = receive_with_descriptor(socket_.fd(), rings);
  if (got.passed)
    their_ready_set_ = ready_set::map(got.passed);
  if (got.bytes.starts_with(try_again) && reader_.taken() == 0) [[unlikely]]
    return close("it is short of descriptors or memory", close_reason::reset);
  if (got.bytes.find(breaking_off) != std::string_view::npos) [[unlikely]]
    why_closed_ = close_reason::broken;
  if (got.ended) {
    // The peer's last frames may still be in the ring, and are delivered before `on_closed`.
    state_ = state::hung_up;
    socket_.await(0);
  }
  activate();
}

void connection::abort() {
  ::send(socket_.fd(), &breaking_off, 1, MSG_NOSIGNAL);
}

[[gnu::noinline]] void connection::close(const char* cause, close_reason why) {
  why_closed_ = why;
  state_ = state::closed;
  socket_.await(0);
  sink().on_closed(cause);
}

// -- Sleeping ------------------------------------------------------------------------------------

bool connection::activate() {
  if (!segment_ || std::exchange(active_, true))
    return false;
  decline_doorbell();
  common_.active.push_back(this);
  common_.transport.wants_polling = true;
  return true;
}

bool connection::ask_for_doorbell() {
  if (in_burst_)
    end_burst();
  const std::uint32_t wake_mask = segment::frames | (blocked_ ? segment::room : 0);
  if (ours_->wake_for.load(std::memory_order_relaxed) == wake_mask)
    return false;
  ours_->wake_for.store(wake_mask, std::memory_order_relaxed);
  return true;
}

void connection::decline_doorbell() {
  ours_->wake_for.store(0, std::memory_order_relaxed);
}

bool connection::deactivate_if_quiet() {
  if (!std::exchange(quiet_, true))
    return false;
  ask_for_doorbell();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  active_ = has_work();
  if (active_)
    decline_doorbell();
  return !active_;
}

// Anybody may connect, and whoever has the set can hide the other peers' messages for a while.
bool connection::share_ready_set() {
  if (has_shared_ready_set_ || state_ != state::open || !has_sink() || !sink().trusts_peer())
    return false;
  if (!common_.ready) {
    if (auto file = create_memory_file(sizeof(ready_set))) {
      common_.ready = ready_set::map(*file);
      common_.ready_file = std::move(*file);
    }
  }
  has_shared_ready_set_ =
      common_.ready && send_with_descriptor(socket_.fd(), "!", common_.ready_file.get());
  return true;
}

// -- Idling --------------------------------------------------------------------------------------

void connection::list_working_set(working_set& out) const {
  if (state_ != state::open)
    return;
  out.add_virtual(*this, &socket_);
  out.set_outbound(replies_in_slot() ? segment_->reply_slot : writer_.next_cell());
  out.add(segment_->reply_slot);
  out.add(reader_.next_cell());
  out.add(theirs_->wake_for);
  if (their_ready_set_)
    out.add(*their_ready_set_);
}

void connection::release_idle_memory() {
  if (state_ != state::open)
    return;
  // The peer may free the pages of its ring only once it knows that all has been read.
  if (reader_.return_all_credit())
    wake_peer_for(segment::room);
  if (writer_.has_gone_idle())
    pages_.release();
}

} // namespace tutti::detail::shm
