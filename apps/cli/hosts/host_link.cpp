#include "apps/cli/hosts/host_link.hpp"

#include "apps/cli/process/pipes.hpp"

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

struct frame_header {
  frame_kind kind;
  std::uint32_t id;
  std::int32_t value;
  std::uint32_t body_bytes;
};

/// More than any kernel allows for one argument or variable.
constexpr std::size_t longest_body = 4 << 20;
constexpr std::size_t longest_line = 4096;

} // namespace

host_link::host_link(detail::unique_fd in, detail::unique_fd out, std::chrono::seconds timeout)
    : in_(non_blocking(std::move(in))), out_(non_blocking(std::move(out))), timeout_(timeout) {}

std::optional<std::string> host_link::next_line() {
  const auto rest = std::string_view{received_}.substr(taken_);
  const auto length = rest.find('\n');
  if (length == rest.npos) {
    taken_ += rest.size() - std::min(rest.size(), longest_line);
    return {};
  }
  taken_ += length + 1;
  return std::string{rest.substr(0, length)};
}

void host_link::send(const link_frame& frame) {
  if (!out_)
    return;
  detail::byte_writer<std::string> header;
  header.plain(frame_header{frame.kind, frame.id, frame.value,
                            static_cast<std::uint32_t>(frame.body.size())});
  unsent_.append(header.bytes).append(frame.body);
  next_heartbeat_ = steady_clock::now() + std::min<std::chrono::milliseconds>(1s, timeout_ / 4);
}

std::optional<link_frame> host_link::next_frame() {
  detail::byte_reader in{std::string_view{received_}.substr(taken_)};
  frame_header header{};
  if (!in.plain(header))
    return {};
  garbled_ |= header.kind > frame_kind::goodbye || header.body_bytes > longest_body;
  if (garbled_ || in.rest.size() < header.body_bytes)
    return {};
  taken_ += sizeof header + header.body_bytes;
  return link_frame{header.kind, header.id, header.value, in.rest.substr(0, header.body_bytes)};
}

void host_link::watch(event_loop& loop) const {
  if (!in_)
    return;
  loop.watch(in_.get(), POLLIN);
  if (!unsent_.empty())
    loop.watch(out_.get(), POLLOUT);
  loop.wake_at(last_received_ + timeout_);
  if (next_heartbeat_ && out_)
    loop.wake_at(*next_heartbeat_);
}

bool host_link::receive() {
  read_buffer buffer;
  const auto got = read_available(in_, buffer);
  if (got.empty())
    return false;
  received_.erase(0, std::exchange(taken_, 0)).append(got);
  last_received_ = steady_clock::now();
  return true;
}

void host_link::flush() {
  if (next_heartbeat_ && steady_clock::now() >= *next_heartbeat_)
    send({frame_kind::heartbeat});
  if (unsent_.empty())
    return;
  if (const auto sent = ::write(out_.get(), unsent_.data(), unsent_.size()); sent >= 0) {
    unsent_.erase(0, sent);
  } else if (errno != EAGAIN) { // What the other side sent before it left can still be read.
    out_ = {};
    unsent_.clear();
  }
}

void host_link::close() {
  in_ = {};
  out_ = {};
  unsent_.clear();
}

} // namespace tutti::cli
