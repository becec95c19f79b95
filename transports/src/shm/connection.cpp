#include "shm/connection.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

namespace tutti::detail::shm {

namespace {

constexpr channel_limits shm_limits{.transport = "shm", .max_packed = ring::max_payload};

} // namespace

connection::connection(roster& all, unique_fd socket, mapped_segment shared)
    : channel(shm_limits), roster_(all),
      socket_(all.owner, std::move(socket), [this](std::uint32_t) { on_socket(); }) {
  socket_.await(EPOLLIN);
  if (shared)
    attach(std::move(shared), 0);
}

connection::~connection() {
  std::erase(roster_.active, this);
  std::erase(roster_.dirty, this);
  // Tells the peer even if a forked child still has the socket.
  ::shutdown(socket_.fd(), SHUT_RDWR);
}

void connection::attach(mapped_segment shared, std::size_t side) {
  segment_ = std::move(shared);
  ours_ = &segment_->sides[side];
  theirs_ = &segment_->sides[1 - side];
  reader_ = ring_reader{ours_->inbox};
  writer_ = ring_writer{theirs_->inbox};
  memory_.emplace(socket_.fd(), roster_.single_copy, ours_->claims, theirs_->claims);
  activate();
}

// -- Sending -------------------------------------------------------------------------------------

template <class Fill>
send_status connection::send(const frame_header& header, std::size_t size, const Fill& fill) {
  if (state_ != state::open)
    return send_status::failed;
  if (theirs_ == nullptr || !writer_.write(header, size, fill)) {
    blocked_ = true;
    activate();
    return send_status::no_resource;
  }
  news_ |= segment::frames;
  mark_dirty();
  return send_status::done;
}

send_status connection::send_short(const frame_header& header, byte_view payload) {
  return send(header, payload.size(), copy_of(payload));
}

send_status connection::send_packed(const frame_header& header, std::size_t size, packer pack) {
  return send(header, size, pack);
}

void connection::mark_dirty() {
  if (!std::exchange(dirty_, true))
    roster_.dirty.push_back(this);
  roster_.owner.want_flush();
}

void connection::return_credit() {
  if (reader_.return_credit())
    news_ |= segment::room;
}

void connection::ring_if_asked() {
  dirty_ = false;
  if ((theirs_->wake_for.load(std::memory_order_relaxed) & std::exchange(news_, 0)) != 0 &&
      theirs_->wake_for.exchange(0, std::memory_order_relaxed) != 0)
    ::send(socket_.fd(), "!", 1, MSG_NOSIGNAL);
}

// -- Receiving -----------------------------------------------------------------------------------

bool connection::work() {
  quiet_ = false;
  if (blocked_ && writer_.refresh()) {
    blocked_ = false;
    sink().on_room();
  }
  if (reader_.has_frame()) {
    if (!reader_.read([this](frame&& arrived) { sink().on_frame(std::move(arrived)); }))
      close("the peer corrupted shared memory");
  } else if (state_ == state::hung_up) {
    close("connection closed");
  }
  if (reader_.owes_credit())
    mark_dirty();
  return true;
}

void connection::on_socket() {
  if (!segment_) {
    auto taken = take_segment(socket_.fd());
    if (!taken)
      close(taken.error().message());
    else if (*taken)
      attach(std::move(*taken), 1);
    return;
  }
  std::array<char, 64> rings{};
  const auto got = ::recv(socket_.fd(), rings.data(), rings.size(), 0);
  if (got == 0 || (got < 0 && errno != EAGAIN)) {
    // The peer's last frames are still in the ring, and come before the news.
    state_ = state::hung_up;
    socket_.await(0);
  }
  activate();
}

void connection::close(std::string cause) {
  state_ = state::closed;
  socket_.await(0);
  sink().on_closed(std::move(cause));
}

// -- Sleeping ------------------------------------------------------------------------------------

void connection::activate() {
  if (segment_ && !std::exchange(active_, true)) {
    decline_doorbell();
    roster_.active.push_back(this);
  }
}

void connection::ask_for_doorbell() {
  ours_->wake_for.store(segment::frames | (blocked_ ? segment::room : 0),
                        std::memory_order_relaxed);
}

void connection::decline_doorbell() {
  ours_->wake_for.store(0, std::memory_order_relaxed);
}

bool connection::doze_if_quiet() {
  if (!std::exchange(quiet_, true))
    return false;
  ask_for_doorbell();
  std::atomic_thread_fence(std::memory_order_seq_cst);
  active_ = has_work();
  if (active_)
    decline_doorbell();
  return !active_;
}

} // namespace tutti::detail::shm
