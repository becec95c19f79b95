#pragma once

// What `tutti run` and its agent on a host say to each other, over the standard input and output of
// the remote shell. The launcher sends a line for `sh`, which becomes the agent. The agent answers
// with `agent_greeting`, and all the rest is frames, little-endian.

#include "apps/cli/process/event_loop.hpp"
#include "runtime/base/byte_io.hpp"

#include <cstdint>
#include <string>

namespace tutti::cli {

/// The agent's first line is this, and then the version.
inline constexpr std::string_view agent_greeting = "tutti-agent speaks version ";
inline constexpr std::string_view agent_version = "2";

enum class frame_kind : std::uint32_t {
  /// The sender is still there.
  heartbeat,

  // These concern the tunnel `id`. Each direction numbers its own tunnels.
  data,
  end,
  credit,      ///< The sink has written `value` more bytes.
  half_closed, ///< The sink's reader has shut its side of that socket.
  sink_closed, ///< The sink's reader has gone.

  // To the agent. The first three come before `job`, and the others after it.
  argument,
  variable,
  directory,
  job,   ///< The body is `job_parameters`.
  start, ///< Rank `id`, whose output takes three tunnels from `value`. The body is its greeting.
  signal_ranks,
  signal_groups,
  terminate,
  ended,     ///< The body is the `node_name` of one whose process has ended on another host.
  tell_dead, ///< The body is a `node_name`.
  kill_rank, ///< Rank `id`.
  finish,

  // To the launcher.
  exited,  ///< Rank `id`, with status `value`. The body says how.
  refused, ///< Something could not start, which deserves status `value`. The body says why.
  request, ///< A packet of rank `id` for the exchange server, to be answered in tunnel `value`.
  report,  ///< The body is a `node_report`.
  idle,    ///< No process is left of the first `value` starts.
  goodbye,
};

/// The tunnel that carries the launcher's standard input.
inline constexpr std::uint32_t input_tunnel = 0;

struct job_parameters {
  std::int32_t size;
  std::int32_t on_failure;
  std::int32_t bind;
  std::int32_t traced;
  std::int32_t timeout_seconds;
  std::int32_t to_terminal;
};

struct link_frame {
  frame_kind kind;
  std::uint32_t id = 0;
  std::int32_t value = 0;
  std::string_view body;
};

/// One end of the connection between the launcher and an agent. It never blocks.
class host_link {
public:
  host_link(detail::unique_fd in, detail::unique_fd out, std::chrono::seconds timeout);

  void set_timeout(std::chrono::seconds timeout) { timeout_ = timeout; }

  /// These two are for the lines of text that come before the frames.
  void send_text(std::string_view text) { unsent_ += text; }
  std::optional<std::string> next_line();

  /// Queues a frame for `flush`. The first frame also starts the heartbeats.
  void send(const link_frame& frame);

  /// Sends a frame whose body is the bytes of `value`.
  void send_value(frame_kind kind, const auto& value) {
    detail::byte_writer<std::string> body;
    body.plain(value);
    send({.kind = kind, .body = body.bytes});
  }

  /// The next whole frame that has come. Its body is valid until the next `receive`.
  std::optional<link_frame> next_frame();

  void watch(event_loop& loop) const;

  /// Reads some of what has come. Returns whether there was any.
  bool receive();

  /// Writes what it can, and a heartbeat if one is due.
  void flush();
  bool flushed() const { return unsent_.empty(); }

  /// Whether nothing more will come.
  bool ended() const { return !in_; }
  bool silent() const { return std::chrono::steady_clock::now() > last_received_ + timeout_; }
  bool garbled() const { return garbled_; }

  void close();

private:
  detail::unique_fd in_;
  detail::unique_fd out_;
  std::chrono::milliseconds timeout_;
  std::chrono::steady_clock::time_point last_received_ = std::chrono::steady_clock::now();
  std::optional<std::chrono::steady_clock::time_point> next_heartbeat_;
  std::string received_;
  /// How much of `received_` has been handed out.
  std::size_t taken_ = 0;
  std::string unsent_;
  bool garbled_ = false;
};

} // namespace tutti::cli
