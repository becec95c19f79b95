#include "endpoint/outbox.hpp"

namespace tutti::detail {

void outbox::tell(const frame_header& header, byte_view body) {
  if (trace_) [[unlikely]]
    trace_->on_told(header, body);
  if (!open_ || !taken(note(line_->send_short(header, body))))
    queued_.emplace_back(header, body);
}

[[gnu::noinline]] send_status outbox::send_otherwise(const frame_header& header,
                                                     const region& data) {
  return trace_ ? send_traced(header, data) : send_packed(header, data);
}

inline send_status outbox::send_packed(const frame_header& header, const region& data) {
  return note(line_->send_packed(header, data.size,
                                 [&data](std::span<std::byte> out) { data.read(0, out); }));
}

// The time is taken first, so that no arrow points backwards.
[[gnu::noinline, gnu::cold]] send_status outbox::send_traced(const frame_header& header,
                                                             const region& data) {
  const auto when = trace_->now();
  const auto status = data.contiguous() && data.size <= line_->limits().max_short
                          ? note(line_->send_short(header, {data.base, data.size}))
                          : send_packed(header, data);
  if (taken(status))
    trace_->on_sent(header, data.size, when);
  return status;
}

void outbox::tell_long(const frame_header& header, std::string body) {
  queued_.emplace_back(header, byte_view{}).long_body = std::move(body);
  if (open_)
    reopen();
}

void outbox::seal(const frame_header& header) {
  sealing_ = queued_.emplace_back(header, byte_view{}).seals = true;
  if (open_)
    reopen();
}

void outbox::detach() {
  line_ = &no_line_;
  open_ = sealing_ = sealed_ = false;
}

void outbox::reopen() {
  open_ = !sealed_ && line_ != &no_line_;
  while (open_ && !queued_.empty()) {
    control& next = queued_.front();
    const auto long_body = std::as_bytes(std::span{next.long_body});
    if (!taken(note(long_body.empty()
                        ? line_->send_short(next.header, {next.body.data(), next.size})
                        : line_->send_packed(next.header, long_body.size(), copy_of(long_body)))))
      return;
    sealed_ = next.seals;
    open_ = !sealed_;
    queued_.erase(next);
  }
}

} // namespace tutti::detail
