#include "actors/messaging/frames/frame_writer.hpp"

#include "runtime/base/byte_io.hpp"

namespace tutti::detail {

namespace {

/// Of two frames with one subject, the later says all that matters. It is 0 for the other frames,
/// whose number is bounded by credit or by the requests that are pending.
std::uint64_t subject_of(const frame_header& header) {
  const auto about = [&header](frame_kind kind, std::uint64_t id) {
    return id << 16 | std::uint64_t{header.traffic} << 8 | static_cast<std::uint64_t>(kind);
  };
  switch (const auto kind = kind_of(header)) {
  case frame_kind::receive_posted:
  case frame_kind::receive_gone:
    return about(frame_kind::receive_posted, header.word);
  case frame_kind::withdraw:
    return header.word != eager_id ? about(kind, header.word) : 0;
  case frame_kind::page_end:
  case frame_kind::active_done:
  case frame_kind::flush:
  case frame_kind::flushed:
  case frame_kind::ping:
  case frame_kind::pong:
    return about(kind, 0);
  default:
    return 0;
  }
}

} // namespace

void frame_writer::send_control(const frame_header& header, byte_view body) {
  if (trace_) [[unlikely]]
    trace_->draw(true, header, body);
  if (!send_held() || !taken(note(channel_->send_short(header, body))))
    enqueue(header, body);
}

[[gnu::noinline]] void frame_writer::enqueue(const frame_header& header, byte_view body) {
  const auto subject = subject_of(header);
  if (control* older = by_subject_.find(subject)) {
    const bool never_heard_of = kind_of(older->header) == frame_kind::receive_posted;
    drop(*older);
    if (never_heard_of && kind_of(header) == frame_kind::receive_gone)
      return;
  }
  control& fresh = queued_.emplace_back(header, body);
  if (kind_of(header) == frame_kind::receive_posted)
    drop_stale_receives(fresh);
  if (subject != 0)
    by_subject_.try_insert(subject, &fresh);
}

void frame_writer::drop(control& needless) {
  if (const auto subject = subject_of(needless.header); by_subject_.find(subject) == &needless)
    by_subject_.take(subject);
  queued_.erase(needless);
}

// The peer ignores receives that were forwarded in an earlier epoch, and no `receive_gone` follows
// them.
void frame_writer::drop_stale_receives(const control& fresh) {
  std::uint64_t epoch = 0;
  byte_reader{byte_view{fresh.body}}.plain(epoch);
  if (std::exchange(forward_epochs_[fresh.header.traffic], epoch) == epoch)
    return;
  for (control* each : by_subject_.values())
    if (kind_of(each->header) == frame_kind::receive_posted &&
        each->header.traffic == fresh.header.traffic)
      drop(*each);
}

[[gnu::noinline]] send_status frame_writer::send_slow(const frame_header& header,
                                                      const region& data) {
  if (held_ != 0) [[unlikely]]
    return send_held() ? send(header, data) : send_status::no_resource;
  return trace_ ? send_traced(header, data) : send_long(header, data);
}

inline send_status frame_writer::send_long(const frame_header& header, const region& data) {
  if (data.size <= limits().max_continued && data.size > limits().fragment && data.contiguous() &&
      kind_of(header) == frame_kind::eager)
    return send_in_parts(header, {data.base, data.size});
  return note(channel_->send_packed(header, data.size,
                                    [&data](std::span<std::byte> out) { data.read(0, out); }));
}

[[gnu::noinline]] send_status frame_writer::send_in_parts(frame_header header, byte_view data) {
  header.kind = static_cast<std::uint8_t>(frame_kind::eager_head);
  auto status = note(channel_->send_short(header, bytes_of(std::uint64_t{data.size()})));
  const auto next = header_of(frame_kind::eager_part, 0, traffic{header.traffic});
  while (taken(status) && !data.empty()) {
    const auto part = data.first(std::min(data.size(), limits().fragment));
    status = std::max(status, note(channel_->send_continuation(next, part)));
    data = data.subspan(part.size());
  }
  return status;
}

// The time is taken first, so that no arrow points backwards.
[[gnu::noinline, gnu::cold]] send_status frame_writer::send_traced(const frame_header& header,
                                                                   const region& data) {
  const auto when = trace_->now();
  const auto status = data.contiguous() && data.size <= channel_->limits().max_short
                          ? note(channel_->send_short(header, {data.base, data.size}))
                          : send_long(header, data);
  const auto id_size = kind_of(header) == frame_kind::eager_synchronous ? sizeof eager_id : 0;
  if (taken(status))
    trace_->draw(true, header, data.size - id_size, when);
  return status;
}

void frame_writer::send_long_control(const frame_header& header, std::string body) {
  queued_.emplace_back(header, byte_view{}).long_body = std::move(body);
  if (open_)
    reopen();
}

void frame_writer::send_before_next(const frame_header& header, std::string body) {
  constexpr int most_held = 16;
  if (held_ == most_held || !open_)
    return send_long_control(header, std::move(body));
  queued_.emplace_back(header, byte_view{}).long_body = std::move(body);
  ++held_;
  short_below_ = 0;
}

void frame_writer::stop_holding() {
  held_ = 0;
  short_below_ = trace_ ? 0 : channel_->limits().max_short + 1;
}

void frame_writer::seal(const frame_header& header) {
  // A frame for the next channel must not replace one that is queued for this one.
  by_subject_ = {};
  sealing_ = queued_.emplace_back(header, byte_view{}).seals = true;
  if (open_)
    reopen();
}

void frame_writer::detach() {
  channel_ = &no_channel_;
  open_ = sealing_ = sealed_ = false;
}

void frame_writer::reopen() {
  if (held_ != 0)
    stop_holding();
  open_ = !sealed_ && channel_ != &no_channel_;
  while (open_ && !queued_.empty()) {
    control& next = queued_.front();
    const auto long_body = std::as_bytes(std::span{next.long_body});
    if (!taken(
            note(long_body.empty()
                     ? channel_->send_short(next.header, {next.body.data(), next.size})
                     : channel_->send_packed(next.header, long_body.size(), copy_of(long_body)))))
      return;
    sealed_ = next.seals;
    open_ = !sealed_;
    drop(next);
  }
}

} // namespace tutti::detail
