#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/tcp/reader.hpp"
#include "transports/tcp/send_run.hpp"
#include "transports/tcp/writer.hpp"

namespace tutti::detail::tcp {

class connection;

/// What the tcp transport shares with its channels.
struct transport_state {
  poller& owner;
  source& transport;
  /// Null with `tls = false`.
  std::unique_ptr<tls_context> tls;
  /// With `tls = auto`, this host's ID. Its processes talk to each other without TLS.
  std::optional<std::uint64_t> plain_host;
  /// All channels but those that are expected to stay silent.
  std::vector<connection*> all;
  /// The channels with something to read, write or report.
  std::vector<connection*> busy;
  /// Counts polls, which end a burst of sends.
  std::uint64_t polls = 1;
  /// The poll in which there last was traffic.
  std::uint64_t last_traffic = 0;
  /// The last poll in or after which a channel wrote, and the last in which none did.
  std::uint64_t last_write = 0;
  std::uint64_t last_wait = 0;
};

/// A channel over one TCP socket. A lone frame leaves at once; those that follow it closely wait
/// for the end of the step, or the next one, and share a system call.
class connection final : public channel, flushable {
public:
  /// `within_host` is for a dialer that knows its peer to be on this host.
  connection(transport_state& common, unique_fd socket, role side, bool within_host = false);
  ~connection() override;

  send_status send_short(const frame_header& header, byte_view payload) override;
  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override;
  send_status put(region_key key, std::uint64_t offset, byte_view data) override;
  void return_borrowed() override { writer_.copy_borrowed(); }
  void expose(const exposed_region& region) override { reader_.expose(region); }
  void conceal(region_key key) override { reader_.conceal(key); }

  close_reason why_closed() const override;
  void abort() override;
  void expect_silence() override { std::erase(common_.all, this); }
  byte_progress progress() const override;
  std::string remote_address() const override;

  /// Reads without waiting for the poller to say that there is something.
  void expect_input();

  bool stalled() const { return writer_.stalled(); }

  bool poll();

  /// Returns true if no work is pending. The caller then takes the channel off the busy list.
  bool leave_if_idle();

private:
  record frame_record(const frame_header& header, std::size_t size) const;
  send_status make_room(std::size_t payload);
  send_status after_append(bool may_wait);
  void flush(bool more_may_follow) override;
  bool push_out();
  void write();
  void write_in_burst();
  bool read();
  bool catch_up_with_puts();
  void on_socket(std::uint32_t events);
  void begin_tls(role side);
  void open_stream();
  void detect_tls();
  void shake_hands();
  void mark_busy();

  transport_state& common_;
  watch socket_;
  std::unique_ptr<tls_session> tls_;
  reader reader_;
  writer writer_;
  send_run run_;
  run_acknowledger their_run_;
  /// Until a stream is open, nothing is written to it.
  enum class phase : std::uint8_t { undecided, tls_handshake, open } phase_ = phase::undecided;
  bool readable_ = false;
  bool may_be_readable_ = false;
  bool busy_ = false;
  bool wants_room_ = false;
  bool closed_ = false;
  std::uint64_t reported_ = 0;
  std::uint64_t written_in_poll_ = 0;
  time_point written_at_;
};

} // namespace tutti::detail::tcp
