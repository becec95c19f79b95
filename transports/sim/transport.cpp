#include "runtime/base/failure.hpp"
#include "transports/interface/memory_exchange.hpp"
#include "transports/sim/network_state.hpp"

#include <cstdlib>

namespace tutti::detail::sim {

namespace {

constexpr channel_limits sim_limits{.transport = "sim"};
constexpr channel_limits fabric_limits{.transport = "sim", .max_continued = 64 << 10};
constexpr std::uint64_t frames_never_refused = 4;

/// The error text that the tcp transport would give.
std::string cause_of(close_reason why) {
  if (why == close_reason::reset || why == close_reason::refused)
    return errno_text(why == close_reason::reset ? ECONNRESET : ECONNREFUSED);
  return "connection closed";
}

class connection final : public channel, public list_member {
public:
  connection(network_state& net, std::shared_ptr<socket> end)
      : channel(net.behaviour.native_access ? fabric_limits : sim_limits), net_(net),
        socket_(std::move(end)), process_(socket_->process()) {}
  ~connection() override { socket_->close(net_.catch_up()); }

  send_status send_short(const frame_header& header, byte_view payload) override {
    return send_packed(header, payload.size(), copy_of(payload));
  }

  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override {
    if (closed_ || !process_.alive())
      return send_status::failed;
    if (sent_ >= frames_never_refused && (full() || net_.chance(net_.behaviour.no_resource))) {
      blocked_ = true;
      return send_status::no_resource;
    }
    return transmit(header, size, pack);
  }

  send_status send_continuation(const frame_header& header, byte_view payload) override {
    if (limits().max_continued == 0 || !process_.alive())
      return send_status::failed;
    return transmit(header, payload.size(), copy_of(payload));
  }

  native_access* native() override { return net_.behaviour.native_access ? &adapter_ : nullptr; }
  void abort() override { socket_->abort(net_.catch_up()); }
  byte_progress progress() const override { return socket_->progress(net_.catch_up()); }

  close_reason why_closed() const override {
    const auto why = closed_.value_or(close_reason::broken);
    if (!net_.behaviour.native_access || why == close_reason::peer_gone)
      return why;
    return why == close_reason::hung_up ? close_reason::peer_gone : close_reason::broken;
  }

  bool poll(time_point now) {
    if (closed_ || !process_.alive())
      return false;
    bool worked = blocked_ && !full();
    if (worked) {
      blocked_ = false;
      sink().on_room();
    }
    worked |= report_completions(now);
    if (net_.behaviour.native_access && socket_->reaches_peer())
      worked |= adapter_.poll(now);
    if (leases_ == 0 && !leased_.empty())
      leased_.clear();
    return receive(now) || worked;
  }

private:
  send_status transmit(const frame_header& header, std::size_t size, packer pack) {
    ++sent_;
    process_.bytes_sent += sizeof header + size;
    packet next{header, std::vector<std::byte>(size)};
    pack(next.payload);
    socket_->send(std::move(next), net_.catch_up());
    process_.count_frame();
    if (net_.behaviour.completion_delay == duration::zero())
      return send_status::done;
    completions_.push_back(net_.time.now() + net_.behaviour.completion_delay);
    return count_posted();
  }

  bool report_completions(time_point now) {
    if (std::erase_if(completions_, [now](time_point due) { return due <= now; }) == 0)
      return false;
    sink().on_sent(posted() - completions_.size());
    return true;
  }

  bool full() const { return socket_->backlog() >= net_.behaviour.depth; }

  bool receive(time_point now) {
    const packet* next = socket_->arrived(now);
    if (next != nullptr && next->end) {
      const close_reason why = *next->end;
      closed_ = why;
      socket_->close(now);
      sink().on_closed(cause_of(why));
      return true;
    }
    int count = 0;
    for (; count < frames_per_poll && next != nullptr && !next->end && process_.alive(); ++count) {
      const packet& arrived = leased_.emplace_back(socket_->take());
      process_.count_frame();
      sink().on_frame(frame{arrived.header, arrived.payload, leases_});
      next = socket_->arrived(now);
    }
    return count > 0;
  }

  network_state& net_;
  std::shared_ptr<socket> socket_;
  process_state& process_;
  std::deque<packet> leased_;
  std::vector<time_point> completions_;
  int leases_ = 0;
  std::uint64_t sent_ = 0;
  bool blocked_ = false;
  std::optional<close_reason> closed_;
  adapter adapter_{net_.registered, [this]() -> std::optional<time_point> {
                     if (!net_.chance(net_.behaviour.no_resource))
                       return net_.time.now() + net_.delay();
                     blocked_ = true;
                     return std::nullopt;
                   }};
};

/// The memory that the nodes of a simulated host share.
class exchange final : public memory_exchange {
public:
  exchange(network_state& net, bool& wants_polling) : memory_exchange(wants_polling), net_(net) {}

  std::string_view transport_name() const override { return "sim"; }
  void wake(std::string_view) override {}

  result<std::shared_ptr<growing_memory>> create_growing() override {
    return std::make_shared<growing_memory_in_process>();
  }

  result<shared_memory> create(std::size_t size, std::span<const std::string_view>,
                               const std::shared_ptr<growing_memory>& enclosed) override {
    // Untouched pages cost nothing, as in a memory file.
    constexpr std::size_t page = 4096;
    std::size_t room = size + page;
    void* start = std::calloc(room, 1);
    const std::shared_ptr<void> whole{start, std::free};
    const std::shared_ptr<std::byte> base{
        whole, static_cast<std::byte*>(std::align(page, size, start, room))};
    net_.memories.push_back({base, enclosed});
    return shared_memory{memory_key{net_.memories.size() - 1}, base};
  }

  result<memory_key> invite(const shareable_memory& memory, std::string_view) override {
    net_.memories.push_back({memory.base});
    return memory_key{net_.memories.size() - 1};
  }

  result<shared_memory> accept(memory_key key, std::size_t, std::uint64_t) override {
    const auto index = static_cast<std::size_t>(key);
    if (auto base = index < net_.memories.size() ? net_.memories[index].base.lock() : nullptr)
      return shared_memory{key, std::move(base), net_.memories[index].enclosed.lock()};
    return os_failure("attach shared memory", ENOENT);
  }

private:
  network_state& net_;
};

/// Returns the state for a process that starts at `place`, succeeding a dead one if need be.
process_state& start_process(network_state& net, process_id place) {
  net.catch_up();
  if (process_state& earlier = net.process_state_at(place); !earlier.alive()) {
    // A host that is back answers what it has forgotten with a reset.
    if (earlier.state == life::vanished)
      earlier.state = life::killed;
    net.latest_processes.erase(place);
  }
  return net.process_state_at(place);
}

class sim_transport final : public transport {
public:
  sim_transport(std::shared_ptr<network_state> net, poller& owner, process_id place, medium over)
      : net_(std::move(net)), owner_(owner), over_(over), process_(start_process(*net_, place)),
        port_(process_.port_for(over)) {
    port_.listening = true;
    owner_.add(*this);
  }

  ~sim_transport() override {
    suspend();
    owner_.remove(*this);
  }

  std::string_view name() const override { return local() ? "sim_local" : "sim"; }
  bool may_reset() const override { return !local() && !net_->behaviour.native_access; }
  std::string address() const override { return std::to_string(number_of(process_.place)); }
  memory_exchange* sharing() override { return local() ? nullptr : &exchange_; }

  duration latency() const override {
    return local() ? duration{} : std::max(net_->behaviour.max_delay / 2, duration{1});
  }

  std::vector<std::string> routes(std::string_view address, bool same_host) const override {
    if (local() && !same_host)
      return {};
    return {std::string{address}};
  }

  result<std::unique_ptr<channel>> dial(const std::string& route) override {
    const auto peer = static_cast<process_id>(std::stoul(route));
    if (process_.starved)
      return failure(errc::out_of_resources, "connect", errno_text(EMFILE));
    if (local() && !net_->process_state_at(peer).port_for(over_).listening)
      return os_failure("connect", ECONNREFUSED);
    return adopt(socket::dial(*net_, process_, peer, over_, net_->catch_up()));
  }

  void suspend() override {
    const auto now = net_->catch_up();
    port_.listening = false;
    for (const auto& unanswered : std::exchange(port_.backlog, {}))
      unanswered->abort(now);
  }

  result<void> resume() override {
    net_->catch_up();
    port_.listening = process_.alive();
    return {};
  }

  bool poll() override {
    const auto now = net_->catch_up();
    if (!process_.alive())
      return false;
    bool worked = exchange_.poll();
    for (; !port_.backlog.empty() && !process_.starved; worked = true) {
      auto caller = adopt(std::move(port_.backlog.front()));
      port_.backlog.pop_front();
      accepted(std::move(caller));
    }
    for (connection& each : connections_)
      worked |= each.poll(now);
    return worked;
  }

  // There is no descriptor to sleep on: whoever owns the clock steps the poller.
  bool arm() override { return false; }

private:
  bool local() const { return over_ == medium::local; }

  std::unique_ptr<channel> adopt(std::shared_ptr<socket> end) {
    auto made = std::make_unique<connection>(*net_, std::move(end));
    connections_.push_back(*made);
    return made;
  }

  std::shared_ptr<network_state> net_;
  poller& owner_;
  medium over_;
  process_state& process_;
  process_state::port& port_;
  linked_list<connection> connections_;
  exchange exchange_{*net_, wants_polling};
};

} // namespace

std::unique_ptr<transport> network::open(poller& owner, process_id place) {
  return std::make_unique<sim_transport>(state_, owner, place, medium::network);
}

std::unique_ptr<transport> network::open_local(poller& owner, process_id place) {
  return std::make_unique<sim_transport>(state_, owner, place, medium::local);
}

} // namespace tutti::detail::sim
