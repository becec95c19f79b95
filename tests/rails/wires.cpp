#include "rails/wires.hpp"

#include "runtime/base/failure.hpp"
#include "support/checks.hpp"

#include <map>

namespace tutti::test {

using namespace detail;

struct wires::pipe {
  struct packet {
    time_point due;
    frame_header header;
    bool is_put;
    byte_view data;
    bytes copy;
    /// The sender's `posted` after this one.
    std::uint64_t send_id = 0;
  };

  std::deque<packet> packets;
  std::size_t size = 0;
  std::uint64_t arrived = 0;
  bool closed = false;
  /// Whether it was closed by an abort.
  bool aborted = false;
  /// Whether it passes nothing any more, and whether its reader is told so.
  bool lost = false;
  bool reset = false;
  std::uint64_t bytes_taken = 0;
};

namespace {

constexpr std::size_t room_in_a_pipe = 512 << 10;
constexpr std::uint64_t sends_never_refused = 4;

class wire_end final : public channel, public list_member {
public:
  wire_end(wires& net, poller& owner, int host, wires::call ends)
      : channel({.transport = "wire", .max_put = net.has_puts ? 1U << 20 : 0U}), net_(net),
        owner_(owner), link_(net.links[ends.link]), host_(host), in_(std::move(ends.in)),
        out_(std::move(ends.out)) {
    ++link_.channels;
  }

  ~wire_end() override {
    --link_.channels;
    out_->closed = true;
    auto& packets = out_->packets;
    packets.erase(std::ranges::find_if(
                      packets, [](const auto& each) { return each.is_put && each.copy.empty(); }),
                  packets.end());
  }

  send_status send_short(const frame_header& header, byte_view payload) override {
    return send_packed(header, payload.size(), copy_of(payload));
  }

  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override {
    if (const auto room = make_room(); room != send_status::done)
      return room;
    auto& made = enqueue(header, size);
    made.copy.resize(size);
    pack(made.copy);
    made.data = made.copy;
    return net_.random() % 4 == 0 ? post(made) : send_status::done;
  }

  send_status put(region_key key, std::uint64_t offset, byte_view data) override {
    if (const auto room = make_room(); room != send_status::done)
      return room;
    auto& made = enqueue({.tag = static_cast<std::uint64_t>(key), .word = offset}, data.size());
    made.is_put = true;
    made.data = data;
    return post(made);
  }

  void return_borrowed() override {
    for (auto& each : out_->packets)
      if (each.copy.empty())
        each.data = each.copy = bytes(each.data.begin(), each.data.end());
  }

  void expose(const exposed_region& region) override { exposed_[region.key] = region.memory; }
  void conceal(region_key key) override { exposed_.erase(key); }

  close_reason why_closed() const override { return why_closed_; }

  void abort() override {
    closed_ = out_->closed = out_->aborted = true;
    out_->packets.clear();
  }

  byte_progress progress() const override {
    if (link_.now != wire::state::up || out_->lost)
      return {.outstanding = true};
    std::uint64_t delivered = 1 + out_->bytes_taken;
    for (const auto& each : out_->packets) {
      const double to_come =
          std::chrono::duration<double>{each.due - owner_.now()}.count() * link_.speed;
      delivered += static_cast<std::uint64_t>(
          std::max(0.0, static_cast<double>(each.data.size()) - std::max(0.0, to_come)));
    }
    return {.delivered = delivered, .outstanding = !out_->packets.empty()};
  }

  void poll() {
    if (closed_)
      return;
    const bool passes = !in_->lost && (link_.now == wire::state::up ||
                                       (link_.now == wire::state::one_way && !host_));
    const bool reset = link_.now == wire::state::broken || in_->reset || (passes && in_->aborted);
    if (reset || (passes && (net_.killed[1 - host_] || (in_->closed && in_->packets.empty())))) {
      why_closed_ = reset ? close_reason::reset : close_reason::hung_up;
      closed_ = out_->closed = true;
      out_->aborted = reset;
      out_->packets.clear();
      return sink().on_closed("connection closed");
    }
    if (reported_ != out_->arrived)
      sink().on_sent(reported_ = out_->arrived);
    if (out_->size < room_in_a_pipe && std::exchange(refused_, false))
      sink().on_room();
    if (leases_ == 0)
      leased_.clear();
    for (int i = 0; passes && i < frames_per_poll && !in_->packets.empty() &&
                    in_->packets.front().due <= owner_.now();
         ++i)
      deliver();
  }

private:
  send_status make_room() {
    if (closed_)
      return send_status::failed;
    if (++sends_ <= sends_never_refused || (out_->size < room_in_a_pipe && net_.random() % 16 != 0))
      return send_status::done;
    refused_ = true;
    return send_status::no_resource;
  }

  wires::pipe::packet& enqueue(const frame_header& header, std::size_t size) {
    const std::chrono::duration<double> time{static_cast<double>(size) / link_.speed};
    time_point& busy = link_.busy_until[host_];
    busy = std::max(busy, owner_.now()) + std::chrono::duration_cast<duration>(time);
    out_->size += size;
    return out_->packets.emplace_back(wires::pipe::packet{busy + link_.delay, header});
  }

  send_status post(wires::pipe::packet& made) {
    made.send_id = posted() + 1;
    return count_posted();
  }

  void deliver() {
    const auto& next = leased_.emplace_back(std::move(in_->packets.front()));
    in_->packets.pop_front();
    in_->size -= next.data.size();
    in_->bytes_taken += next.data.size();
    in_->arrived = std::max(in_->arrived, next.send_id);
    link_.carried[1 - host_] += next.data.size();
    if (!next.is_put)
      return sink().on_frame(frame{next.header, next.data, leases_});
    if (const auto found = exposed_.find(region_key{next.header.tag}); found != exposed_.end()) {
      std::memcpy(&found->second[next.header.word], next.data.data(), next.data.size());
      sink().on_landed(found->first, next.data.size());
    } else {
      sink().on_put_dropped();
    }
  }

  wires& net_;
  poller& owner_;
  wire& link_;
  int host_;
  std::shared_ptr<wires::pipe> in_;
  std::shared_ptr<wires::pipe> out_;
  std::map<region_key, std::span<std::byte>> exposed_;
  std::deque<wires::pipe::packet> leased_;
  int leases_ = 0;
  std::uint64_t sends_ = 0;
  std::uint64_t reported_ = 0;
  bool refused_ = false;
  bool closed_ = false;
  close_reason why_closed_{};
};

/// A route is the number of an address, and a link has two in a row.
class wire_transport final : public transport {
public:
  wire_transport(wires& net, poller& owner, int host) : net_(net), owner_(owner), host_(host) {
    owner_.add(*this);
  }
  ~wire_transport() override { owner_.remove(*this); }

  std::string_view name() const override { return "wire"; }
  duration latency() const override { return {}; }
  std::string address() const override { return "here"; }
  void suspend() override { net_.listening[host_] = false; }
  bool arm() override { return false; }
  bool may_reset() const override { return true; }

  result<void> resume() override {
    net_.listening[host_] = true;
    return {};
  }

  std::vector<std::string> routes(std::string_view address, bool) const override {
    std::vector<std::string> found;
    for (const link_route& each : links(address))
      found.push_back(each.route);
    return found;
  }

  std::vector<link_route> links(std::string_view) const override {
    std::vector<link_route> found;
    for (std::uint32_t i = 0; i < 2 * net_.links.size(); ++i)
      if (net_.links[i / 2].has_routes)
        found.push_back({std::to_string(i), i / 2, i / 2});
    return found;
  }

  result<std::unique_ptr<channel>> dial(const std::string& route) override {
    const wires::call ours{std::stoul(route) / 2, std::make_shared<wires::pipe>(),
                           std::make_shared<wires::pipe>()};
    if (net_.starved[host_])
      return failure(errc::out_of_resources, "open a socket", "no descriptor is left");
    wire& link = net_.links[ours.link];
    ++link.calls;
    if (!net_.may_call[host_]) {
      ours.in->lost = ours.out->lost = true;
      return adopt(ours);
    }
    const bool deaf = !net_.listening[1 - host_] || net_.killed[1 - host_];
    if (link.now == wire::state::broken || (deaf && link.now == wire::state::up))
      return os_failure("connect", ECONNREFUSED);
    net_.pipes[host_].push_back(ours.in);
    net_.pipes[1 - host_].push_back(ours.out);
    net_.callers[1 - host_].push_back({ours.link, ours.out, ours.in});
    return adopt(ours);
  }

  bool poll() override {
    if (net_.killed[host_])
      return false;
    for (const wires::call& each : std::exchange(net_.callers[host_], {})) {
      if (each.in->lost || each.in->aborted)
        continue;
      if (net_.links[each.link].now == wire::state::silent)
        net_.callers[host_].push_back(each);
      else if (net_.listening[host_])
        accepted(adopt(each));
      else
        each.out->closed = true;
    }
    for (wire_end& each : ends_)
      each.poll();
    return true;
  }

private:
  std::unique_ptr<channel> adopt(const wires::call& ends) {
    auto made = std::make_unique<wire_end>(net_, owner_, host_, ends);
    ends_.push_back(*made);
    return made;
  }

  wires& net_;
  poller& owner_;
  int host_;
  linked_list<wire_end> ends_;
};

} // namespace

void wires::lose_connections(std::array<bool, 2> told) {
  for (const int host : {0, 1}) {
    for (const auto& each : std::exchange(pipes[host], {})) {
      if (const auto in = each.lock()) {
        in->lost = true;
        in->reset = told[host];
      }
    }
  }
}

std::unique_ptr<transport> wires::open(poller& owner, int host) {
  return std::make_unique<wire_transport>(*this, owner, host);
}

} // namespace tutti::test
