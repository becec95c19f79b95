#include "apps/cli/hosts/host_link.hpp"

#include "apps/cli/pipes.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

struct frame_head {
  link_word word;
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
  unsent_ += detail::launcher_protocol::encode(
      frame_head{frame.word, frame.id, frame.value, static_cast<std::uint32_t>(frame.body.size())});
  unsent_ += frame.body;
  next_beat_ = steady_clock::now() + std::min<std::chrono::milliseconds>(1s, timeout_ / 4);
}

std::optional<link_frame> host_link::next_frame() {
  auto rest = std::string_view{received_}.substr(taken_);
  const auto head = detail::launcher_protocol::take<frame_head>(rest);
  garbled_ |= head && (head->word > link_word::farewell || head->body_bytes > longest_body);
  if (!head || garbled_ || rest.size() < head->body_bytes)
    return {};
  taken_ += sizeof(frame_head) + head->body_bytes;
  return link_frame{head->word, head->id, head->value, rest.substr(0, head->body_bytes)};
}

void host_link::watch(watch_list& watched) const {
  if (!in_)
    return;
  watched.add(in_.get(), POLLIN);
  if (!unsent_.empty())
    watched.add(out_.get(), POLLOUT);
  watched.wake_at(heard_ + timeout_);
  if (next_beat_ && out_)
    watched.wake_at(*next_beat_);
}

bool host_link::receive() {
  if (!in_)
    return false;
  char block[64 << 10];
  const auto got = ::read(in_.get(), block, sizeof block);
  if (got <= 0) {
    if (got == 0 || errno != EAGAIN)
      in_ = {};
    return false;
  }
  received_.erase(0, std::exchange(taken_, 0)).append(block, got);
  heard_ = steady_clock::now();
  return true;
}

void host_link::flush() {
  if (next_beat_ && steady_clock::now() >= *next_beat_)
    send({link_word::beat});
  if (unsent_.empty())
    return;
  if (const auto sent = ::write(out_.get(), unsent_.data(), unsent_.size()); sent >= 0) {
    unsent_.erase(0, sent);
  } else if (errno != EAGAIN) { // What the other side said before it left is still to be read.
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
