#include "runtime/base/failure.hpp"
#include "runtime/progress/working_set.hpp"
#include "transports/shm/connection.hpp"
#include "transports/shm/exchange.hpp"
#include "transports/shm/factory.hpp"
#include "transports/sockets/listener.hpp"

#include <fmt/format.h>

#include <algorithm>

#include <sys/socket.h>

namespace tutti::detail::shm {

namespace {

constexpr std::size_t address_size = 8;

// A few channels cost less to poll than a bit in the `ready_set` does to set.
constexpr std::size_t always_polled = 8;

// Counts each channel that is polled, so quiet ones cost the same time whatever their number.
constexpr std::size_t polls_between_sweeps = 1 << 14;

// Few, since a user may have only so many descriptors in transit.
constexpr int ready_sets_passed_per_sweep = 8;

constexpr duration time_between_releases = std::chrono::milliseconds{400};

class transport final : public detail::transport {
public:
  transport(poller& owner, const config& values, std::string address, unique_fd socket)
      : common_{owner, *this, values.single_copy, values.background_progress},
        address_(std::move(address)),
        listener_(owner, std::move(socket),
                  [this](unique_fd caller) {
                    accepted(std::make_unique<connection>(common_, std::move(caller), nullptr));
                  }),
        exchange_(owner, wants_polling) {
    owner.add(*this);
    owner.start(next_release_, time_between_releases);
  }

  ~transport() override { common_.owner.remove(*this); }

  std::string_view name() const override { return "shm"; }
  duration latency() const override { return duration{100}; }
  std::string address() const override { return address_; }
  memory_exchange* sharing() override { return &exchange_; }

  std::vector<std::string> routes(std::string_view address, bool same_host) const override {
    return same_host ? std::vector{route_to(address)} : std::vector<std::string>{};
  }

  result<std::unique_ptr<channel>> dial(const std::string& route) override {
    auto socket = stream_socket(AF_UNIX);
    const abstract_name peer{route};
    if (!socket)
      return os_failure("open a socket");
    if (::connect(socket.get(), peer.get(), peer.size) != 0)
      return errno == EAGAIN ? failure(errc::overflow, "connect", "it has too many callers")
                             : os_failure("connect");
    auto shared = offer_segment(socket.get());
    // The peer has just stopped listening, or may listen again. The next call tells which.
    if (!shared && (shared.error().cause() == errno_text(EPIPE) ||
                    shared.error().cause() == errno_text(ECONNRESET)))
      return failure(errc::overflow, "connect", "it hung up");
    if (!shared)
      return tl::unexpected{shared.error()};
    return std::make_unique<connection>(common_, std::move(socket), std::move(*shared));
  }

  void suspend() override {
    listener_.suspend();
    exchange_.close();
  }

  // Sockets of different types do not compete for a name.
  result<void> resume() override {
    return listener_.resume().and_then(
        [this] { return exchange_.open(abstract_name::at(address_)); });
  }

  [[gnu::hot]] bool poll() override {
    bool worked = false;
    if (!exchange_.idle()) [[unlikely]]
      worked = exchange_.poll();
    else if (common_.active.empty() && !common_.ready) [[unlikely]]
      wants_polling = false;
    if (rarely(common_.ready != nullptr) && common_.ready->any())
      activate_ready_channels();
    // By index, as a handshake that ends in here may dial.
    for (std::size_t i = 0; i < common_.active.size(); ++i) // NOLINT(modernize-loop-convert)
      worked |= common_.active[i]->poll();
    if (rarely(common_.active.size() > always_polled) &&
        (polls_ += common_.active.size()) >= polls_between_sweeps)
      deactivate_quiet_channels();
    return worked;
  }

  bool arm() override {
    // While a thread sleeps, each post calls this and mostly finds all armed, so it skips the
    // fence.
    ready_set* const ready = common_.ready.get();
    bool asked = ready != nullptr && ready->asleep == 0 && ready->asleep.exchange(1) == 0;
    for (connection* each : common_.active)
      asked |= each->ask_for_doorbell();
    if (asked)
      std::atomic_thread_fence(std::memory_order_seq_cst);
    return (ready == nullptr || !ready->any()) &&
           std::ranges::none_of(common_.active, &connection::has_work) &&
           (exchange_.idle() || exchange_.arm());
  }

  void disarm() override {
    if (common_.ready)
      common_.ready->asleep.store(0, std::memory_order_relaxed);
    for (connection* each : common_.active)
      each->decline_doorbell();
    exchange_.disarm();
  }

  void list_working_set(working_set& out) const override {
    out.add_virtual(*this, &common_ + 1);
    out.add(static_cast<const memory_exchange&>(exchange_));
    out.add_range(common_.active.data(), common_.active.data() + common_.active.size());
  }

private:
  [[gnu::noinline]] void activate_ready_channels() {
    common_.ready->take(common_.all.size(), [this](std::size_t number) {
      connection* const marked = common_.all[number];
      return marked != nullptr && marked->activate();
    });
  }

  [[gnu::noinline]] void deactivate_quiet_channels() {
    polls_ = 0;
    int passed = 0;
    std::erase_if(common_.active, [&](connection* each) {
      const bool quiet = each->deactivate_if_quiet();
      if (quiet && passed < ready_sets_passed_per_sweep && each->share_ready_set())
        ++passed;
      return quiet;
    });
  }

  void release_idle_memory() {
    for (connection* each : common_.all)
      if (each != nullptr)
        each->release_idle_memory();
    common_.owner.start(next_release_, time_between_releases);
  }

  transport_state common_;
  std::size_t polls_ = 0;
  timer next_release_{[this] { release_idle_memory(); }};
  std::string address_;
  listener listener_;
  exchange exchange_;
};

} // namespace

result<std::unique_ptr<detail::transport>> open(poller& owner, const config& values, reach,
                                                std::string_view) {
  if (const auto trial = create_memory_file(sizeof(segment)); !trial)
    return tl::unexpected{trial.error()};
  auto address = random_bytes(address_size);
  const auto name = abstract_name::at(address);
  auto socket = listening_socket(name.get(), name.size);
  if (!socket)
    return os_failure("listen on a Unix socket");
  auto made = std::make_unique<transport>(owner, values, std::move(address), std::move(socket));
  if (const auto listening = made->resume(); !listening)
    return tl::unexpected{listening.error()};
  return made;
}

std::string describe(const config& values) {
  return fmt::format("ranks on one host; large messages {}",
                     !values.single_copy         ? "in two copies (single_copy is off)"
                     : !peer_memory::permitted() ? "in two copies (process_vm_readv is denied)"
                                                 : "in one copy where the peer allows it");
}

} // namespace tutti::detail::shm
