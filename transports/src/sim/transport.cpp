#include "failure.hpp"
#include "memory_exchange.hpp"
#include "sim.hpp"
#include "sim/adapter.hpp"

#include <cstdlib>
#include <deque>
#include <map>
#include <random>
#include <set>

namespace tutti::detail::sim {

constexpr channel_limits sim_limits{.transport = "sim"};
constexpr std::uint64_t frames_never_refused = 4;

/// One direction of a connection.
struct pipe {
  struct packet {
    time_point due;
    frame_header header;
    std::vector<std::byte> payload;
  };

  process_id from;
  process_id to;
  std::deque<packet> packets;
  bool closed = false;
};

struct duplex {
  std::shared_ptr<pipe> in;
  std::shared_ptr<pipe> out;
};

struct fabric {
  using link = std::pair<int, int>;

  static link between(process_id a, process_id b) { return std::minmax({rank_of(a), rank_of(b)}); }
  bool is_cut(process_id a, process_id b) const { return cuts.contains(between(a, b)); }

  // The standard fixes the engine's numbers but not the distributions', so these are by hand.
  bool chance(double share) { return static_cast<double>(random() % 1000) < share * 1000; }
  duration delay() {
    return weather.min_delay + duration{random() % (weather.max_delay.count() + 1)};
  }

  const clock& time;
  conditions weather;
  std::mt19937_64 random;
  /// For each transport that listens, the connections that it has yet to accept.
  std::map<process_id, std::deque<duplex>> callers;
  std::set<link> cuts;
  std::set<process_id> crashed;
  /// By key.
  std::vector<std::weak_ptr<std::byte>> memories;
  registry registered;
};

namespace {

class connection final : public channel, public list_member {
public:
  connection(fabric& net, duplex pipes)
      : channel(sim_limits), net_(net), pipes_(std::move(pipes)) {}
  ~connection() override { pipes_.out->closed = true; }

  send_status send_short(const frame_header& header, byte_view payload) override {
    return send_packed(header, payload.size(), copy_of(payload));
  }

  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override {
    if (closed_ || net_.crashed.contains(pipes_.out->from))
      return send_status::failed;
    if (sent_ >= frames_never_refused && (full() || net_.chance(net_.weather.no_resource))) {
      blocked_ = true;
      return send_status::no_resource;
    }
    ++sent_;
    pipes_.out->packets.push_back({net_.time.now() + net_.delay(), header, {}});
    auto& payload = pipes_.out->packets.back().payload;
    payload.resize(size);
    pack(payload);
    return send_status::done;
  }

  native_access* native() override { return net_.weather.native_access ? &adapter_ : nullptr; }

  bool poll() {
    pipe& in = *pipes_.in;
    if (closed_ || net_.is_cut(in.from, in.to))
      return false;
    bool worked = blocked_ && !full();
    if (worked) {
      blocked_ = false;
      sink().on_room();
    }
    if (!net_.crashed.contains(in.from))
      worked |= adapter_.poll(net_.time.now());
    if (leases_ == 0)
      leased_.clear();
    if (in.packets.empty() && (in.closed || net_.crashed.contains(in.from))) {
      closed_ = true;
      sink().on_closed("connection closed");
      return true;
    }
    for (int i = 0; i < frames_per_poll; ++i) {
      if (in.packets.empty() || in.packets.front().due > net_.time.now())
        break;
      const auto& arrived = leased_.emplace_back(std::move(in.packets.front()));
      in.packets.pop_front();
      sink().on_frame(frame{arrived.header, arrived.payload, leases_});
      worked = true;
    }
    return worked;
  }

private:
  bool full() const { return pipes_.out->packets.size() >= net_.weather.depth; }

  fabric& net_;
  duplex pipes_;
  std::deque<pipe::packet> leased_;
  int leases_ = 0;
  std::uint64_t sent_ = 0;
  bool blocked_ = false;
  bool closed_ = false;
  adapter adapter_{net_.registered, [this]() -> std::optional<time_point> {
                     if (!net_.chance(net_.weather.no_resource))
                       return net_.time.now() + net_.delay();
                     blocked_ = true;
                     return std::nullopt;
                   }};
};

class exchange final : public memory_exchange {
public:
  exchange(fabric& net, bool& wants_polling) : memory_exchange(wants_polling), net_(net) {}

  std::string_view transport_name() const override { return "sim"; }
  void ring(std::string_view) override {}

  result<shared_memory> create(std::size_t size, std::span<const std::string_view>) override {
    // Untouched pages cost nothing, as in a memory file.
    constexpr std::size_t page = 4096;
    std::size_t room = size + page;
    void* start = std::calloc(room, 1);
    const std::shared_ptr<void> whole{start, std::free};
    const std::shared_ptr<std::byte> base{
        whole, static_cast<std::byte*>(std::align(page, size, start, room))};
    net_.memories.push_back(base);
    return shared_memory{memory_key{net_.memories.size() - 1}, base};
  }

  result<memory_key> invite(const shareable_memory& memory, std::string_view) override {
    net_.memories.push_back(memory.base);
    return memory_key{net_.memories.size() - 1};
  }

  result<shared_memory> accept(memory_key key, std::size_t) override {
    const auto index = static_cast<std::size_t>(key);
    if (auto base = index < net_.memories.size() ? net_.memories[index].lock() : nullptr)
      return shared_memory{key, std::move(base)};
    return os_failure("attach shared memory", ENOENT);
  }

private:
  fabric& net_;
};

class sim_transport final : public transport {
public:
  sim_transport(std::shared_ptr<fabric> net, poller& owner, process_id place)
      : net_(std::move(net)), owner_(owner), place_(place), callers_(&net_->callers[place]) {
    owner_.add(*this);
  }

  ~sim_transport() override {
    suspend();
    owner_.remove(*this);
  }

  std::string_view name() const override { return "sim"; }
  duration latency() const override { return net_->weather.max_delay / 2; }
  std::string address() const override { return std::to_string(number_of(place_)); }
  memory_exchange* sharing() override { return &exchange_; }

  std::vector<std::string> routes(std::string_view address, bool) const override {
    return {std::string{address}};
  }

  result<std::unique_ptr<channel>> dial(const std::string& route) override {
    const auto peer = static_cast<process_id>(std::stoul(route));
    const auto listening = net_->callers.find(peer);
    const bool refused = listening == net_->callers.end() || net_->crashed.contains(peer);
    if (refused && !net_->is_cut(place_, peer))
      return os_failure("connect", ECONNREFUSED);
    duplex ours{std::make_shared<pipe>(pipe{peer, place_}),
                std::make_shared<pipe>(pipe{place_, peer})};
    if (refused)
      ours.in->closed = true;
    else
      listening->second.push_back({ours.out, ours.in});
    return adopt(std::move(ours));
  }

  void suspend() override {
    if (callers_ == nullptr)
      return;
    for (const duplex& unanswered : *std::exchange(callers_, nullptr))
      unanswered.out->closed = true;
    net_->callers.erase(place_);
  }

  result<void> resume() override {
    callers_ = &net_->callers[place_];
    return {};
  }

  bool poll() override {
    if (net_->crashed.contains(place_))
      return false;
    bool worked = exchange_.poll();
    for (; callers_ != nullptr && !callers_->empty(); worked = true) {
      accepted(adopt(callers_->front()));
      callers_->pop_front();
    }
    for (connection& each : connections_)
      worked |= each.poll();
    return worked;
  }

  // There is no descriptor to sleep on: whoever owns the clock steps the poller.
  bool arm() override { return false; }

private:
  std::unique_ptr<channel> adopt(duplex pipes) {
    auto made = std::make_unique<connection>(*net_, std::move(pipes));
    connections_.push_back(*made);
    return made;
  }

  std::shared_ptr<fabric> net_;
  poller& owner_;
  process_id place_;
  /// Null while it does not listen.
  std::deque<duplex>* callers_;
  linked_list<connection> connections_;
  exchange exchange_{*net_, wants_polling};
};

} // namespace

network::network(const clock& time, conditions weather)
    : fabric_(std::make_shared<fabric>(fabric{time, weather, std::mt19937_64{weather.seed}})) {}

std::unique_ptr<transport> network::open(poller& owner, process_id place) {
  return std::make_unique<sim_transport>(fabric_, owner, place);
}

void network::cut(process_id a, process_id b) {
  fabric_->cuts.insert(fabric::between(a, b));
}

void network::heal(process_id a, process_id b) {
  fabric_->cuts.erase(fabric::between(a, b));
}

void network::crash(process_id victim) {
  fabric_->crashed.insert(victim);
}

} // namespace tutti::detail::sim
