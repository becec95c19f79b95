#pragma once

#include "transports/fabric/buffers.hpp"
#include "transports/fabric/control_socket.hpp"
#include "transports/fabric/eager_ring.hpp"

#include <deque>
#include <map>

namespace tutti::detail::fabric {

class connection;

struct incoming_put;

/// Data that the peer's library holds ready. It is declined unless it has been fetched.
struct loan_decliner {
  void operator()(void* unwanted) const { at->decline(unwanted); }
  port* at = nullptr;
};
using loan = std::unique_ptr<void, loan_decliner>;

/// One operation that is given to the library.
struct task : request_context, list_member {
  enum class type : std::uint8_t { send, probe, lend, read, write, read_put, fetch };

  /// Adds to the message, within its send buffer.
  void append(byte_view more) {
    copy_bytes(bytes.data() + bytes.size(), more.data(), more.size());
    bytes = {bytes.data(), bytes.size() + more.size()};
  }

  type kind = type::send;
  std::uint16_t rail = 0;
  /// Null once the channel has gone.
  connection* chan = nullptr;
  /// The message or header that is sent, and otherwise our side of the transfer.
  std::span<std::byte> bytes;
  buffer* send_buffer = nullptr;
  /// The caller's data that goes with the header.
  byte_view lent;
  /// The channel's `posted()` after this send, or 0 if the sink is not told of it.
  std::uint64_t number = 0;

  const registration* local = nullptr;
  const imported_memory* remote = nullptr;
  std::uint64_t offset = 0;

  // For a one-sided read or write.
  std::shared_ptr<const registration> own_registration;
  transfer_sink* sink = nullptr;

  // For a large put.
  incoming_put* landing = nullptr;
};

/// A remote process. The libraries keep one connection to it, so all our channels to it share this
/// entry, which outlives them.
struct peer_entry {
  std::string address;
  /// The library's endpoint on each rail, or null if that rail does not reach the process.
  std::vector<std::unique_ptr<peer>> peers;
  std::vector<connection*> users;
  linked_list<task> in_flight;
  /// The peer may write to it until the library's connection ends.
  std::shared_ptr<eager_ring> ring;
};

/// What the channels of one transport share. It polls the ports, hands their events to the
/// channels, and owns the registered buffers. Only the holder of the progress lock may call it.
class worker final : public memory_domain {
public:
  struct setup {
    poller& owner;
    source& transport;
    std::string name;
    port_list ports;
    std::string secret;
    /// How long the fabric may take to carry the first message.
    duration timeout;
  };

  explicit worker(setup given);
  ~worker() override;

  poller& owner() const { return setup_.owner; }
  std::string_view name() const { return setup_.name; }
  std::string_view secret() const { return setup_.secret; }
  duration timeout() const { return setup_.timeout; }
  port& rail(std::size_t index) const { return *setup_.ports[index]; }

  bool poll();
  bool arm();

  result<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory) override;
  bool shares_memory() const override { return first_->traits().shares_memory; }

  // -- For the channels ---------------------------------------------------------------------------

  /// Returns the ID under which messages reach `chan`.
  std::uint32_t add_connection(connection& chan);
  void remove_connection(connection& chan);
  /// Null if no channel has that ID.
  connection* find(std::uint32_t id) const;
  connection_info info_for(std::uint32_t id) const;

  outcome<peer_entry*> find_or_connect(const connection_info& theirs);

  /// Stops all operations with that process, closes its channels, and erases the entry.
  void disconnect(peer_entry& entry, const std::string& cause);

  /// Has the entry's ring polled, and makes it if need be. Null if there can be none.
  eager_ring* ring_for(peer_entry& entry);
  void stop_polling_ring(peer_entry& entry);

  /// Registers our side of a read or a write, unless it lies in the poller's `lasting_ranges`. That
  /// is registered only once. Null if the library needs nothing.
  outcome<std::shared_ptr<const registration>>
  register_local(std::size_t index, std::span<std::byte> memory, use purpose);

  /// A key with which a peer can read just `memory`, or null. Messages of the same bytes that are
  /// under way together share it, since those bytes cannot change until the last has ended.
  std::shared_ptr<const registration> key_for(std::size_t index, std::span<std::byte> memory);

  task& new_task(task::type kind, connection& chan);
  void free(task& over);

  /// Has `do_pending_work` of `chan` called after each poll, until it is idle.
  void add_busy(connection& chan);

  /// Limits the next sleep, for work that no descriptor announces.
  void poll_again_soon();

  /// Keeps a message's bytes for as long as its frame may be leased.
  byte_view keep(std::vector<std::byte> message) { return kept_.emplace_back(std::move(message)); }

  /// How many frames are leased. No port is polled meanwhile, as that would reuse their buffers.
  int leases = 0;
  std::uint64_t polls = 0;
  /// How often the poller has prepared to sleep.
  std::uint64_t sleeps = 0;
  buffer_pool send_buffers;
  /// How many puts wait for peers to read them.
  int offers = 0;

private:
  struct table_entry {
    std::uint32_t id;
    std::uint64_t token;
    connection* chan;
    std::uint64_t nonce;
  };

  /// Null if the message is not from a member, or if its channel has gone.
  connection* receiver_of(byte_view message, prefix& head) const;
  void on_message(byte_view message, std::size_t rail);
  void on_loan(const event& what, std::size_t rail);
  void on_other_event(const event& what, std::size_t rail);
  void on_peer_failed(const event& what, std::size_t rail);
  /// Delivers the next message of each ring, if that is due. Returns whether any was.
  bool poll_rings();
  void tidy_rings();
  /// Returns false if it is too early to sleep.
  bool close_rings();
  void look_at_rings_later();
  bool poll_other_rails();
  bool do_pending_work(int frames_left);
  void release_memory(task& over);

  std::vector<table_entry> connections_;
  port* first_;
  std::vector<connection*> busy_;
  std::vector<std::vector<std::byte>> kept_;
  std::vector<eager_ring*> rings_;
  bool rings_need_upkeep_ = false;
  bool has_other_rails_;
  int polls_to_skip_ = 0;
  setup setup_;
  std::vector<std::unique_ptr<watch>> descriptors_;
  timer poll_timer_;
  timer ring_timer_{[this] { look_at_rings_later(); }};
  duration ring_pause_{};
  std::vector<std::shared_ptr<eager_ring>> retired_rings_;
  /// Why the transport can no longer be used.
  std::string broken_;
  /// By rail, address and size.
  std::map<std::tuple<std::size_t, const std::byte*, std::size_t>,
           std::weak_ptr<const registration>>
      keys_;
  std::deque<task> tasks_;
  std::vector<task*> free_tasks_;
  std::map<std::string, peer_entry> peers_;
};

} // namespace tutti::detail::fabric
