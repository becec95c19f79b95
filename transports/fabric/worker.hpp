#pragma once

#include "transports/fabric/buffers.hpp"
#include "transports/fabric/control_socket.hpp"

#include <deque>
#include <map>

namespace tutti::detail::fabric {

class connection;

/// The most that one read of a large message moves.
inline constexpr std::size_t bounce_size = 256 << 10;

/// One operation of a library.
struct task : request_context, list_member {
  enum class type : std::uint8_t { send, probe, fetch, read, write };

  type kind = type::send;
  std::uint16_t rail = 0;
  /// Null once the channel has gone.
  connection* chan = nullptr;
  /// The message of a send or a probe, and otherwise our side of the transfer.
  std::span<std::byte> bytes;
  buffer* send_buffer = nullptr;
  /// What `channel::posted` was after it, or 0.
  std::uint64_t number = 0;

  std::unique_ptr<registration> local;
  const imported_memory* remote = nullptr;
  std::uint64_t offset = 0;
  transfer_sink* sink = nullptr;

  /// For a fetch, which reads what the peer has offered.
  placement offer{};
  std::unique_ptr<imported_memory> imported;
};

/// Another process, as the libraries know it. They keep one connection to it, so all our channels
/// to it share this, and it stays after them.
struct peer_entry {
  std::string address;
  /// One for each rail, or null if that rail does not lead there.
  std::vector<std::unique_ptr<peer>> peers;
  std::vector<connection*> users;
  /// The tasks that a library has.
  linked_list<task> in_flight;
};

/// What the channels of one transport share: the ports, whose events it hands out, and the memory.
class worker final : public memory_domain {
public:
  struct setup {
    poller& owner;
    source& transport;
    /// A literal.
    std::string_view name;
    port_list ports;
    std::string secret;
    /// How long the fabric may take to carry the first message.
    duration timeout;
  };

  explicit worker(setup given);
  worker(const worker&) = delete;
  ~worker() override;

  poller& owner() const { return setup_.owner; }
  std::string_view name() const { return setup_.name; }
  std::string_view secret() const { return setup_.secret; }
  duration timeout() const { return setup_.timeout; }
  port& rail(std::size_t index) const { return *setup_.ports[index]; }

  bool poll();
  bool arm();

  result<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory) override;

  // -- For the channels ---------------------------------------------------------------------------

  /// Returns the name under which messages reach `id`.
  std::uint32_t add_connection(connection& chan);
  void remove_connection(connection& chan);
  /// Null if no channel has that name.
  connection* find(std::uint32_t id) const;
  connection_info info_for(std::uint32_t id) const;

  outcome<peer_entry*> find_or_connect(const connection_info& theirs);

  /// Stops all that is under way with that process, ends its channels, and forgets it.
  void disconnect(peer_entry& entry, const std::string& cause);

  task& new_task(task::type kind, connection& chan);
  void free(task& over);

  /// Has `connection::do_pending_work` called after each poll, until it has nothing left.
  void add_busy(connection& chan);

  /// For work that no descriptor announces.
  void poll_again_soon();

  /// Keeps a message's bytes for as long as its frame may be leased.
  byte_view keep(std::vector<std::byte> message) { return kept_.emplace_back(std::move(message)); }

  /// Counts all frames that are leased. No port is polled meanwhile, as that would take them back.
  int leases = 0;
  buffer_pool send_buffers{largest_message, use::source};
  buffer_pool bounce_buffers{bounce_size, use::shared};

private:
  struct table_entry {
    std::uint32_t id;
    connection* chan;
  };

  void on_message(byte_view message, std::size_t rail);
  void on_other_event(const event& what, std::size_t rail);
  void on_peer_failed(const event& what, std::size_t rail);
  bool poll_other_rails();
  bool do_pending_work(int frames_left);
  void release_memory(task& over);

  std::vector<table_entry> connections_;
  port* first_;
  std::vector<connection*> busy_;
  std::vector<std::vector<std::byte>> kept_;
  bool has_other_rails_;
  /// The other rails are polled when this reaches 0.
  int polls_to_skip_ = 0;
  setup setup_;
  std::vector<std::unique_ptr<watch>> descriptors_;
  timer poll_timer_;
  /// Why the transport can no longer be used.
  std::string broken_;
  std::deque<task> tasks_;
  std::vector<task*> free_tasks_;
  std::map<std::string, peer_entry> peers_;
};

} // namespace tutti::detail::fabric
