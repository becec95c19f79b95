#include "transports/fabric/worker.hpp"

#include "runtime/base/failure.hpp"
#include "transports/fabric/connection.hpp"

#include <algorithm>

#include <fcntl.h>
#include <sys/epoll.h>

namespace tutti::detail::fabric {

namespace {

// A connection's ID is its index in `connections_` plus a multiple of this, which changes whenever
// the entry is reused. So a late message never reaches the wrong connection.
constexpr std::uint32_t most_connections = 1 << 18;

constexpr duration poll_interval = std::chrono::microseconds{500};

// Only rail 0 carries small messages, so the others are polled rarely while they are idle.
constexpr int polls_between_rails = 256;

// The port is polled at least this often while the rings bring messages.
constexpr unsigned polls_between_ports = 8;

std::string dialect_of(const port& adapter) {
  return adapter.traits().dialect +
         (adapter.traits().max_transfer == 0 ? " for messages only" : "");
}

} // namespace

worker::worker(setup given)
    : first_(given.ports.front().get()), has_other_rails_(given.ports.size() > 1),
      setup_(std::move(given)), poll_timer_([this] {
        polls_to_skip_ = 0;
        if (descriptors_.size() < setup_.ports.size() && !peers_.empty())
          poll_again_soon();
      }) {
  for (const auto& each : setup_.ports) {
    unique_fd copy{::fcntl(each->traits().descriptor, F_DUPFD_CLOEXEC, 0)};
    if (!copy)
      continue;
    // The descriptor stays readable until the port is armed again, which would look like work.
    descriptors_.push_back(std::make_unique<watch>(
        owner(), std::move(copy), [this, index = descriptors_.size()](std::uint32_t) {
          descriptors_[index]->await(0);
          polls_to_skip_ = 0;
        }));
  }
  setup_.transport.wants_polling = false;
}

// The ports go after their registrations, and before the buffers and tasks that they use.
worker::~worker() {
  while (!peers_.empty())
    disconnect(peers_.begin()->second, {});
  retired_rings_.clear();
  send_buffers.deregister_all();
  for (const auto& each : setup_.ports)
    owner().lasting_ranges().drop_registrations(each.get());
  descriptors_.clear();
  setup_.ports.clear();
}

// -- Polling -------------------------------------------------------------------------------------

[[gnu::flatten]] bool worker::poll() {
  if (leases != 0) [[unlikely]]
    return false;
  ++polls;
  if (rings_need_upkeep_) [[unlikely]]
    tidy_rings();
  // A waiter often needs only the first message, and the port takes long to find nothing.
  bool worked = poll_rings();
  if (worked && polls % polls_between_ports != 0)
    return true;
  const auto events = first_->poll();
  int frames_left = frames_per_poll;
  for (const event& each : events) {
    // Earlier messages may lie in a ring. Taking them first spares this one the reorder buffer.
    while (--frames_left > 0 && poll_rings())
      worked = true;
    if (each.kind == event::type::message) [[likely]]
      on_message(each.data, 0);
    else
      on_other_event(each, 0);
  }
  worked |= !events.empty();
  if (has_other_rails_)
    worked |= poll_other_rails();
  if (!busy_.empty())
    worked |= do_pending_work(frames_per_poll - static_cast<int>(events.size()));
  return worked;
}

// A message that has overtaken one of the port's waits in its slot, which costs no copy.
bool worker::poll_rings() {
  bool worked = false;
  // By index, as a message may add a ring.
  for (std::size_t i = 0; i < rings_.size(); ++i) { // NOLINT(modernize-loop-convert)
    eager_ring& ring = *rings_[i];
    const byte_view next = ring.front();
    if (next.empty())
      continue;
    prefix head{};
    connection* const chan = receiver_of(next, head);
    if (chan != nullptr && chan->awaits_earlier(head)) [[unlikely]]
      continue;
    ring.pop();
    rings_need_upkeep_ |= ring.has_slots_to_free();
    if (chan != nullptr) [[likely]]
      chan->on_message(head, next.subspan(sizeof head));
    worked = true;
  }
  return worked;
}

connection* worker::receiver_of(byte_view message, prefix& head) const {
  const auto index =
      byte_reader{message}.plain(head) ? head.id % most_connections : most_connections;
  if (index >= connections_.size()) [[unlikely]]
    return nullptr;
  const table_entry& entry = connections_[index];
  return entry.id == head.id && entry.token == head.token ? entry.chan : nullptr;
}

inline void worker::on_message(byte_view message, std::size_t rail) {
  prefix head{};
  connection* const chan = receiver_of(message, head);
  if (chan == nullptr) [[unlikely]]
    return;
  if (rail != 0)
    return chan->on_probe(rail);
  chan->on_message(head, message.subspan(sizeof head));
  if (message.size() <= eager_ring::longest_message)
    chan->count_small_message();
}

void worker::on_loan(const event& what, std::size_t index) {
  loan data{what.loan, {&rail(index)}};
  prefix head{};
  if (connection* const chan = receiver_of(what.data, head); chan != nullptr && index == 0)
    chan->on_unusual_message(head, what.data.subspan(sizeof head), std::move(data));
}

[[gnu::noinline]] bool worker::poll_other_rails() {
  if (--polls_to_skip_ > 0 && free_tasks_.size() == tasks_.size() && offers == 0)
    return false;
  bool worked = false;
  for (std::size_t index = 1; index < setup_.ports.size(); ++index) {
    for (const event& each : rail(index).poll()) {
      each.kind == event::type::message ? on_message(each.data, index)
                                        : on_other_event(each, index);
      worked = true;
    }
  }
  polls_to_skip_ = worked ? 0 : polls_between_rails;
  return worked;
}

[[gnu::noinline]] void worker::on_other_event(const event& what, std::size_t rail) {
  if (what.kind == event::type::loan)
    return on_loan(what, rail);
  if (what.kind == event::type::peer_failed)
    return on_peer_failed(what, rail);
  if (auto* const op = static_cast<task*>(what.request)) {
    op->unlink();
    const auto cause = what.kind == event::type::failed ? what.cause() : std::string{};
    return op->chan != nullptr ? op->chan->on_ended(*op, cause) : free(*op);
  }
  if (what.kind == event::type::broken)
    broken_ = what.cause();
  while (!broken_.empty() && !peers_.empty())
    disconnect(peers_.begin()->second, broken_);
  if (!broken_.empty())
    setup_.transport.wants_polling = !busy_.empty();
  for (const table_entry& each : connections_)
    if (each.chan != nullptr && rail == 0)
      each.chan->audit(what.cause());
}

// A failure on a rail other than 0 needs no handling here: the reads on that rail will fail.
void worker::on_peer_failed(const event& what, std::size_t rail) {
  const auto found = std::ranges::find(
      peers_, what.who, [](const auto& each) { return each.second.peers.front().get(); });
  if (rail != 0 || found == peers_.end())
    return;
  for (connection* each : found->second.users)
    each->on_failure(what.cause());
  if (found->second.users.empty())
    disconnect(found->second, {});
}

[[gnu::noinline]] bool worker::do_pending_work(int frames_left) {
  kept_.clear();
  bool worked = false;
  // By index, as a handshake that ends in here may dial.
  for (std::size_t i = 0; i < busy_.size(); ++i) // NOLINT(modernize-loop-convert)
    worked |= busy_[i]->do_pending_work(frames_left);
  std::erase_if(busy_, [](connection* each) { return each->leave_if_idle(); });
  return worked;
}

bool worker::arm() {
  if (!setup_.transport.wants_polling)
    return true;
  if (leases != 0 || std::ranges::any_of(busy_, &connection::has_work) || !close_rings())
    return false;
  if (!std::ranges::all_of(setup_.ports, &port::arm)) {
    polls_to_skip_ = 0;
    return false;
  }
  for (const auto& each : descriptors_)
    each->await(EPOLLIN);
  return true;
}

void worker::add_busy(connection& chan) {
  busy_.push_back(&chan);
  setup_.transport.wants_polling = true;
}

void worker::poll_again_soon() {
  if (!poll_timer_.is_linked())
    owner().start(poll_timer_, poll_interval);
}

// -- Channels and processes ----------------------------------------------------------------------

std::uint32_t worker::add_connection(connection& chan) {
  auto free = std::ranges::find(connections_, nullptr, &table_entry::chan);
  if (free == connections_.end()) {
    TUTTI_ASSERT(connections_.size() < most_connections);
    const auto first = static_cast<std::uint32_t>(random_number());
    free = connections_.insert(
        free, {first * most_connections + static_cast<std::uint32_t>(connections_.size())});
  }
  free->chan = &chan;
  free->nonce = random_number();
  free->token = connection_info{.nonce = free->nonce}.token(secret());
  return free->id += most_connections;
}

void worker::remove_connection(connection& chan) {
  std::ranges::find(connections_, &chan, &table_entry::chan)->chan = nullptr;
  std::erase(busy_, &chan);
}

connection* worker::find(std::uint32_t id) const {
  const auto found = std::ranges::find(connections_, id, &table_entry::id);
  return found != connections_.end() ? found->chan : nullptr;
}

connection_info worker::info_for(std::uint32_t id) const {
  connection_info ours{id, dialect_of(*first_)};
  if (const auto index = id % most_connections; index < connections_.size())
    ours.nonce = connections_[index].nonce;
  for (const auto& each : setup_.ports)
    ours.addresses.push_back(each->traits().address);
  return ours;
}

outcome<peer_entry*> worker::find_or_connect(const connection_info& theirs) {
  if (!broken_.empty())
    return tl::unexpected{broken_};
  if (const auto ours = dialect_of(*first_); theirs.dialect != ours)
    return tl::unexpected{"it uses " + theirs.dialect + ", and we " + ours};
  const std::string& address = theirs.addresses.front();
  if (const auto found = peers_.find(address); found != peers_.end())
    return &found->second;
  std::vector<std::unique_ptr<peer>> peers;
  for (std::size_t i = 0; i < std::min(setup_.ports.size(), theirs.addresses.size()); ++i) {
    auto made = rail(i).connect(theirs.addresses[i]);
    if (!made && i == 0)
      return tl::unexpected{made.error()};
    peers.push_back(made ? std::move(*made) : nullptr);
  }
  peer_entry& fresh = peers_[address];
  fresh.address = address;
  fresh.peers = std::move(peers);
  setup_.transport.wants_polling = true;
  poll_again_soon();
  return &fresh;
}

// Tasks in flight are not put on the free list, since their events may still come.
void worker::disconnect(peer_entry& entry, const std::string& cause) {
  const auto gone = peers_.extract(entry.address);
  for (connection* each : entry.users)
    each->drop_backlog();
  stop_polling_ring(entry);
  entry.peers.clear();
  while (!entry.in_flight.empty())
    release_memory(take_front(entry.in_flight));
  for (connection* each : entry.users)
    each->on_disconnected(cause);
}

// -- Memory --------------------------------------------------------------------------------------

result<std::unique_ptr<registration>> worker::register_memory(std::span<std::byte> memory) {
  return first_->register_memory(memory, use::shared).map_error([](std::string cause) {
    return error{errc::system_error, "register memory", std::move(cause)};
  });
}

outcome<std::shared_ptr<const registration>>
worker::register_local(std::size_t index, std::span<std::byte> memory, use purpose) {
  port& adapter = rail(index);
  if (auto* const range = owner().lasting_ranges().covering(memory)) {
    const auto [known, fresh] = range->registrations.try_emplace(&adapter);
    if (fresh)
      known->second = adapter.register_memory(range->memory, use::lasting).value_or(nullptr);
    if (known->second)
      return std::static_pointer_cast<const registration>(known->second);
  }
  return adapter.register_memory(memory, purpose);
}

std::shared_ptr<const registration> worker::key_for(std::size_t index,
                                                    std::span<std::byte> memory) {
  const std::tuple name{index, memory.data(), memory.size()};
  if (const auto known = keys_.find(name); known != keys_.end())
    return known->second.lock();
  auto made = rail(index).register_memory(memory, use::readable).value_or(nullptr);
  if (!made)
    return nullptr;
  const auto release = [this, name](const registration* unused) {
    keys_.erase(name);
    delete unused;
  };
  std::shared_ptr<const registration> key{made.release(), release};
  keys_.emplace(name, key);
  return key;
}

task& worker::new_task(task::type kind, connection& chan) {
  if (free_tasks_.empty())
    free_tasks_.push_back(&tasks_.emplace_back());
  task& fresh = *free_tasks_.back();
  free_tasks_.pop_back();
  fresh.kind = kind;
  fresh.chan = &chan;
  fresh.rail = 0;
  fresh.number = 0;
  fresh.lent = {};
  return fresh;
}

void worker::release_memory(task& over) {
  if (over.send_buffer != nullptr)
    send_buffers.give_back(*std::exchange(over.send_buffer, nullptr));
  over.local = nullptr;
  over.own_registration.reset();
  over.chan = nullptr;
}

void worker::free(task& over) {
  release_memory(over);
  free_tasks_.push_back(&over);
}

} // namespace tutti::detail::fabric
