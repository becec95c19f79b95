#include "transports/tcp/connection.hpp"

#include "transports/sockets/address.hpp"
#include "transports/sockets/tcp_socket.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>

namespace tutti::detail::tcp {

namespace {

constexpr channel_limits tcp_limits{.transport = "tcp",
                                    .max_short = max_frame,
                                    .max_packed = max_frame,
                                    .max_put = max_put,
                                    .fragment = max_frame};

// A frame that comes this soon after a write is part of a burst.
constexpr duration burst_gap = std::chrono::microseconds{50};

// Above this, copying a payload to share a system call saves little.
constexpr std::size_t largest_batched = 16 << 10;

// A put's record and its data take a read each, and more may have come by then.
constexpr int reads_between_writes = 3;

} // namespace

connection::connection(transport_state& common, unique_fd socket, role side, bool within_host)
    : channel(tcp_limits), common_(common),
      socket_(common.owner, std::move(socket), [this](std::uint32_t events) { on_socket(events); }),
      reader_(socket_.fd()), writer_(socket_.fd()), run_(socket_.fd()), their_run_(socket_.fd()) {
  tune(socket_.fd());
  socket_.await(EPOLLIN);
  common_.all.push_back(this);
  common_.transport.wants_polling = true;
  if (!common.tls) {
    open_stream();
  } else if (common.plain_host && side == role::acceptor) {
    detect_tls();
  } else if (common.plain_host && within_host) {
    open_stream();
    writer_.append(same_host_record(*common.plain_host), 0);
    mark_busy();
  } else {
    begin_tls(side);
  }
}

void connection::open_stream() {
  phase_ = phase::open;
  writer_.unstall();
}

void connection::begin_tls(role side) {
  phase_ = phase::tls_handshake;
  tls_ = std::make_unique<tls_session>(*common_.tls, socket_.fd(), side);
  reader_.decrypt_with(*tls_);
  writer_.encrypt_with(*tls_);
  if (side == role::dialer)
    socket_.await(EPOLLIN | EPOLLOUT);
}

// Follows the caller's choice of TLS or plain text. If it has gone, TLS's handshake finds out.
void connection::detect_tls() {
  std::byte first{};
  const auto got = ::recv(socket_.fd(), &first, 1, MSG_PEEK);
  if (got < 0 && errno == EAGAIN)
    return;
  if (got <= 0 || first != same_host_opening)
    return begin_tls(role::acceptor);
  open_stream();
  reader_.require_host(*common_.plain_host);
}

std::string connection::remote_address() const {
  return peer_of(socket_.fd());
}

connection::~connection() {
  std::erase(common_.all, this);
  std::erase(common_.busy, this);
  common_.owner.forget(*this);
  // Tells the peer even if a forked child still has the socket. After `abort` it does nothing.
  ::shutdown(socket_.fd(), SHUT_RDWR);
}

void connection::abort() {
  closed_ = true;
  reader_.stop();
  socket_.await(0);
  reset_connection(socket_.fd());
}

byte_progress connection::progress() const {
  return progress_of(socket_.fd());
}

// -- Sending -------------------------------------------------------------------------------------

record connection::frame_record(const frame_header& header, std::size_t size) const {
  return {static_cast<std::uint32_t>(size), run_.type_of_frames(), header};
}

send_status connection::send_short(const frame_header& header, byte_view payload) {
  if (const auto room = make_room(payload.size()); room != send_status::done)
    return room;
  writer_.append(frame_record(header, payload.size()), 0);
  writer_.borrow(payload);
  const bool small = payload.size() <= largest_batched;
  if (small)
    writer_.copy_borrowed();
  const auto status = after_append(small);
  writer_.copy_borrowed();
  return status;
}

send_status connection::send_packed(const frame_header& header, std::size_t size, packer pack) {
  if (const auto room = make_room(size); room != send_status::done)
    return room;
  pack(writer_.append(frame_record(header, size), size));
  return after_append(size <= largest_batched);
}

send_status connection::put(region_key key, std::uint64_t offset, byte_view data) {
  if (const auto room = make_room(0); room != send_status::done)
    return room;
  writer_.append({.size = static_cast<std::uint32_t>(data.size()),
                  .kind = record::type::put,
                  .header = {.tag = static_cast<std::uint64_t>(key), .word = offset}},
                 0);
  writer_.borrow(data);
  return after_append(false);
}

send_status connection::make_room(std::size_t payload) {
  if (!writer_.has_room(payload) && !writer_.grow_for(payload))
    write();
  if (closed_ || writer_.failure() != 0)
    return send_status::failed;
  if (writer_.has_room(payload))
    return send_status::done;
  wants_room_ = true;
  return send_status::no_resource;
}

send_status connection::after_append(bool may_wait) {
  if (common_.owner.now() - written_at_ > burst_gap) {
    run_.end();
    write();
  } else if (!may_wait || written_in_poll_ != common_.polls) {
    write_in_burst();
  }
  if (writer_.empty())
    return send_status::done;
  mark_busy();
  common_.owner.flush_soon(*this);
  return count_posted();
}

void connection::write() {
  if (closed_ || phase_ != phase::open)
    return;
  writer_.write();
  written_in_poll_ = common_.last_write = common_.last_traffic = common_.polls;
  written_at_ = common_.owner.now();
  socket_.await(EPOLLIN | (writer_.stalled() ? EPOLLOUT : 0U));
}

void connection::write_in_burst() {
  const bool follows = written_in_poll_ >= common_.last_wait;
  const std::size_t bytes = writer_.size();
  write();
  run_.note_write(follows, bytes);
  if (run_.is_on())
    mark_busy();
}

void connection::flush(bool more_may_follow) {
  if (!more_may_follow && !writer_.is_mid_way())
    push_out();
}

bool connection::push_out() {
  if (!writer_.empty() && !writer_.stalled())
    write_in_burst();
  if (closed_ || !writer_.empty())
    return false;
  const bool sent = std::exchange(reported_, posted()) != posted();
  if (sent)
    sink().on_sent(reported_);
  const bool room = std::exchange(wants_room_, false) && !closed_;
  if (room)
    sink().on_room();
  return sent || room;
}

// -- Polling -------------------------------------------------------------------------------------

void connection::on_socket(std::uint32_t events) {
  if (phase_ != phase::open) [[unlikely]] {
    if (phase_ == phase::undecided)
      detect_tls();
    if (phase_ == phase::tls_handshake)
      shake_hands();
    readable_ = phase_ != phase::undecided;
    return mark_busy();
  }
  if ((events & EPOLLOUT) != 0)
    writer_.unstall();
  readable_ |= (events & ~EPOLLOUT) != 0;
  mark_busy();
}

// If the TLS handshake fails, the reader reports why.
void connection::shake_hands() {
  tls_->shake_hands();
  socket_.await(EPOLLIN | (tls_->wants_to_write() ? EPOLLOUT : 0U));
  if (tls_->established())
    open_stream();
}

void connection::expect_input() {
  may_be_readable_ = phase_ != phase::undecided;
  mark_busy();
}

void connection::mark_busy() {
  if (std::exchange(busy_, true))
    return;
  common_.busy.push_back(this);
  common_.transport.wants_polling = true;
}

bool connection::poll() {
  if (their_run_.owes()) [[unlikely]]
    their_run_.poll(common_.owner.now());
  const bool caught_up = writer_.is_mid_way() && catch_up_with_puts();
  bool worked = push_out();
  // A thread that has waited only for its send should not pay for a read that is a guess.
  const bool guesses = std::exchange(may_be_readable_, false) && !worked;
  worked |= caught_up || writer_.is_mid_way();
  if (closed_ || !(std::exchange(readable_, false) || guesses || reader_.has_input()))
    return worked;
  worked |= read();
  // Even a failed write is reported only now, so that what the peer sent before is not lost.
  if (!reader_.end().empty() && !closed_) {
    closed_ = true;
    socket_.await(0);
    sink().on_closed(writer_.failure() != 0 ? errno_text(writer_.failure()) : reader_.end());
    worked = true;
  }
  return worked;
}

bool connection::read() {
  if (!reader_.read([this]() -> channel_sink& { return sink(); }))
    return false;
  common_.last_traffic = common_.polls;
  if (reader_.take_frame_of_run()) [[unlikely]]
    their_run_.poll(common_.owner.now());
  return true;
}

bool connection::catch_up_with_puts() {
  int reads = 0;
  while (reads < reads_between_writes && !closed_ && reader_.awaits_puts() && read())
    ++reads;
  // If the stream has ended, the read that follows reports it.
  readable_ |= !reader_.end().empty();
  return reads != 0;
}

close_reason connection::why_closed() const {
  return reason_for(reader_.end(), writer_.failure());
}

bool connection::leave_if_idle() {
  if (common_.last_wait == common_.polls || writer_.stalled())
    run_.end();
  const bool to_write = writer_.empty() ? wants_room_ || reported_ != posted()
                                        : !writer_.stalled() && writer_.failure() == 0;
  busy_ = !closed_ &&
          (to_write || run_.is_on() || their_run_.owes() || readable_ || reader_.has_input());
  return !busy_;
}

} // namespace tutti::detail::tcp
