#pragma once

#include "runtime/base/byte_io.hpp"
#include "runtime/progress/poller.hpp"
#include "transports/fabric/wire.hpp"
#include "transports/interface/channel.hpp"
#include "transports/sockets/tls.hpp"

namespace tutti::detail::fabric {

/// The body of a hello: how one end of a connection is reached over the fabric.
struct connection_info {
  std::uint32_t id = 0;
  std::string dialect;
  /// One for each rail.
  std::vector<std::string> addresses;
  /// The other end's `id`, if this socket replaces one that was reset. Otherwise 0.
  std::uint32_t resumes = 0;
  /// With the secret, it gives the token of the messages to this end.
  std::uint64_t nonce = 0;

  std::uint64_t token(std::string_view secret) const;
};

/// A TCP socket, and its session unless TLS is off.
struct tcp_stream {
  unique_fd fd;
  std::unique_ptr<tcp::tls_session> tls;
};

/// The TCP connection beside a fabric's channel. It carries the libraries' addresses, which are too
/// long for an address record and unsafe to take unauthenticated. Its closing tells of the peer's
/// death, which the libraries report late or never.
class control_socket {
public:
  enum class note : std::uint32_t {
    hello = 0x46545554,
    refusal,   ///< The hello was not signed with the job's secret.
    farewell,  ///< The channel is closed. A `sequence` says where its messages end.
    audit,     ///< Asks for a tally, after a message from someone was lost.
    tally,     ///< The `sequence` after the messages that were sent.
    break_off, ///< As a farewell, but it proves nothing about its sender.
    recall,    ///< The data that was lent is void from now on.
    failure,   ///< The channel has failed at a process that lives.
  };

  struct listener {
    virtual ~listener() = default;
    virtual void on_hello(const connection_info& theirs) = 0;
    virtual void on_note(note kind, sequence place) = 0;
    /// The listener's last callback.
    virtual void on_control_socket_closed(std::string cause, close_reason why) = 0;
  };

  /// `secret` must outlive it.
  control_socket(poller& owner, tcp_stream socket, std::string_view secret, listener& user);
  ~control_socket();

  void pass_to(listener& user) { user_ = &user; }

  void send_hello(const connection_info& ours);
  void send_note(note kind, sequence place = 0);

  /// Takes the notes that have come, without waiting for the poller to find them.
  void read_now();

  /// Closes the socket in order. The listener is not called again.
  void hang_up();

  /// The same, but the peer sees a reset.
  void abort();

private:
  void send(note kind, const auto& first, std::string_view rest);
  void on_socket();
  void write();
  void read();
  bool take_note();
  void on_hello(std::string_view body);
  void end(std::string cause, close_reason why = close_reason::reset);

  std::string_view secret_;
  listener* user_;
  watch socket_;
  std::unique_ptr<tcp::tls_session> tls_;
  std::string in_;
  byte_writer<std::string> out_;
  int write_failure_ = 0;
  bool greeted_ = false;
  bool ended_ = false;
};

} // namespace tutti::detail::fabric
