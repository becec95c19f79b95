#include "tcp/reader.hpp"

#include "copy.hpp"
#include "os.hpp"

#include <algorithm>
#include <array>

#include <sys/socket.h>

namespace tutti::detail::tcp {

namespace {

// While a put may come, whatever is read ahead of its record has to be copied again.
constexpr std::size_t read_ahead_of_puts = 4 << 10;

bool is_frame(const record& next) {
  return next.kind == record::type::frame && next.size <= max_frame;
}

} // namespace

std::optional<record> reader::next_record() const {
  if (landing_.left != 0 || buffer_.filled().size() < sizeof(record))
    return std::nullopt;
  record next;
  std::memcpy(&next, buffer_.filled().data(), sizeof next);
  return next;
}

bool reader::has_buffered() const {
  if (landing_.left != 0)
    return !buffer_.empty();
  const auto next = next_record();
  return next && (!is_frame(*next) || buffer_.filled().size() >= sizeof(record) + next->size);
}

bool reader::read(sink_getter sink) {
  if (!has_buffered() && (leases_ != 0 || !receive(sink)))
    return false;
  for (int i = 0; i < frames_per_poll && end_.empty() && deliver_one(sink); ++i) {
  }
  return true;
}

bool reader::receive(sink_getter sink) {
  buffer_.compact();
  auto ahead = buffer_.spare();
  if (!exposed_.empty()) {
    const auto partial = next_record();
    ahead = ahead.first(std::min(ahead.size(), read_ahead_of_puts + (partial ? partial->size : 0)));
  }
  const std::size_t direct = landing_.next != nullptr ? landing_.left : 0;
  std::array parts{iovec{landing_.next, direct}, iovec{ahead.data(), ahead.size()}};
  msghdr both{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const auto got =
      direct == 0 ? ::recv(socket_, ahead.data(), ahead.size(), 0) : ::recvmsg(socket_, &both, 0);
  if (got <= 0) {
    if (got == 0 || errno != EAGAIN)
      end_ = got == 0 ? "connection closed" : errno_text();
    return false;
  }
  const auto landed = std::min<std::size_t>(got, direct);
  buffer_.fill(got - landed);
  if (landed != 0)
    advance_landing(landed, sink);
  return true;
}

bool reader::deliver_one(sink_getter sink) {
  if (!has_buffered())
    return false;
  const auto bytes = buffer_.filled();
  const auto next = next_record();
  if (!next) {
    const auto count = std::min(bytes.size(), landing_.left);
    if (landing_.next != nullptr)
      copy_bytes(landing_.next, bytes.data(), count);
    buffer_.consume(count);
    advance_landing(count, sink);
  } else if (is_frame(*next)) {
    buffer_.consume(sizeof(record) + next->size);
    sink().on_frame(frame{next->header, bytes.subspan(sizeof(record), next->size), leases_});
  } else if (next->kind == record::type::put && next->size <= max_put) {
    buffer_.consume(sizeof(record));
    begin_landing(*next);
  } else {
    end_ = "the peer does not speak Tutti's protocol";
  }
  return true;
}

void reader::begin_landing(const record& put) {
  landing_ = {.key = region_key{put.header.tag}, .size = put.size, .left = put.size};
  const auto* found = exposed_.find(landing_.key);
  if (found == nullptr)
    return;
  const auto memory = found->memory;
  if (put.header.word > memory.size() || put.size > memory.size() - put.header.word)
    end_ = "the peer wrote out of bounds";
  else
    landing_.next = memory.data() + put.header.word;
}

void reader::advance_landing(std::size_t count, sink_getter sink) {
  landing_.left -= count;
  if (landing_.next == nullptr)
    return;
  landing_.next += count;
  if (landing_.left == 0)
    sink().on_landed(landing_.key, landing_.size);
}

void reader::conceal(region_key key) {
  exposed_.take(key);
  if (landing_.key == key)
    landing_.next = nullptr;
}

} // namespace tutti::detail::tcp
