#pragma once

#include "runtime/base/clock.hpp"
#include "runtime/base/intrusive.hpp"
#include "runtime/base/process_id.hpp"
#include "transports/interface/channel.hpp"

#include <deque>
#include <optional>
#include <vector>

namespace tutti::detail::sim {

struct network_state;
struct path;
struct process_state;
enum class cut_kind : std::uint8_t;

enum class medium : std::uint8_t { network, local };

struct packet {
  frame_header header;
  std::vector<std::byte> payload;
  /// If it is set, this is no frame but the end of the connection.
  std::optional<close_reason> end;
  time_point due;

  std::size_t size() const { return sizeof header + payload.size(); }
};

template <class Tag>
using socket_hook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;
using by_path = socket_hook<path>;
using by_process = socket_hook<process_state>;

/// One end of a connection, as a kernel keeps it. It works on while its process is frozen or dead.
/// Each method takes the time as of which it acts.
class socket : public by_path, public by_process {
public:
  /// The calling end of a new connection. Either end keeps both alive.
  static std::shared_ptr<socket> dial(network_state& net, process_state& from, process_id to,
                                      medium over, time_point now);

  socket(network_state& net, medium over, path& out, socket& peer);

  process_state& process() const { return *process_; }

  /// How many of its frames the peer has yet to read.
  std::size_t backlog() const { return unsent_.size() + peer_.inbox_.size(); }

  void send(packet next, time_point now);

  /// The packet to read next, if it has arrived.
  const packet* arrived(time_point now) const;
  packet take();

  byte_progress progress(time_point now);

  /// Whether packets pass both ways between two living processes.
  bool reaches_peer() const;

  /// Its process closes it, or dies.
  void close(time_point now);

  /// Forgets the connection without telling the peer.
  void forget();

  /// Forgets the connection, and sends the peer one reset, which may be lost.
  void abort(time_point now);

  /// The network resets it, and its process hears of that at `due`.
  void on_reset(time_point now, time_point due);

  /// Its path has just been cut, which catches what is on its way.
  void on_cut(time_point now);

  socket& peer() const { return peer_; }

private:
  struct pair;
  enum class phase : std::uint8_t { connecting, open, closed, forgotten };

  std::shared_ptr<socket> shared() { return {whole_.lock(), this}; }
  void attach_to(process_state& process);
  std::optional<cut_kind> obstacle() const;
  duration flight();
  duration round_trip();
  close_reason reason_for_peer(close_reason usual) const;

  void connect(time_point now);
  void transmit(time_point now, std::size_t window);
  void on_closed_peer(time_point now);
  void launch(packet next, time_point now, bool unusual);
  void retry_later(time_point now);
  void retry(time_point now);
  void stop_retrying();
  void fail(close_reason why, time_point due);
  std::vector<packet> take_in_flight(time_point now);

  network_state& net_;
  medium over_;
  path& out_;
  socket& peer_;
  std::weak_ptr<pair> whole_;
  process_state* process_ = nullptr;
  phase phase_ = phase::connecting;
  /// When the two kernels have finished their handshake.
  time_point established_;
  /// The incoming packets that have passed any cuts.
  std::deque<packet> inbox_;
  /// The outgoing packets that have not.
  std::vector<packet> unsent_;
  std::size_t unacknowledged_ = 0;
  /// The bytes that have passed those cuts.
  std::uint64_t launched_ = 0;
  byte_progress progress_;
  /// Whether it sends nothing until its next retry.
  bool stalled_ = false;
  int retries_ = 0;
  std::optional<time_point> next_retry_;
};

template <class Hook>
using socket_list = boost::intrusive::list<socket, boost::intrusive::base_hook<Hook>,
                                           boost::intrusive::constant_time_size<false>>;

} // namespace tutti::detail::sim
