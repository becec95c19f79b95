#pragma once

#include "support/checks.hpp"
#include "support/fabric_under_test.hpp"
#include "transports/catalogue/catalogue.hpp"
#include "transports/mock_fabric.hpp"
#include "transports/sim/sim.hpp"

#include <deque>

namespace tutti::test {

using namespace detail;

/// Pollers on one thread, with real or simulated transports.
class rig {
public:
  explicit rig(std::uint64_t seed = 1) : network_(time_, {.seed = seed}) {}

  poller& add_poller() { return *loops_.emplace_back(poller::make(time_).value()); }

  /// "tls" stands for TCP with that setting, and "mock" for a fabric with two adapters.
  std::unique_ptr<transport> open(const std::string& name, poller& loop, int place) {
    if (name == "sim")
      return network_.open(loop, static_cast<process_id>(place));
    if (name == "mock")
      return fabric::open(loop, "mock", fabric_.ports(2), {}, reach::this_host, "secret").value();
    auto opened = open_transports(loop, settings_for(name), reach::this_host, "secret");
    if (!opened)
      throw std::runtime_error{opened.error().message()};
    return std::move(opened->front());
  }

  static config settings_for(const std::string& name) {
    const char* const folder = std::getenv("TUTTI_PLUGIN_PATH");
    const bool is_built_in =
        name != fabric_under_test() || std::ranges::count(fabric::built_in_plugins, name) != 0;
    return {.transports = {name == "tls" ? "tcp"
                           : is_built_in ? name
                                         : plugin_mark + name},
            .adapters = adapters_under_test(),
            .plugin_path = folder != nullptr ? folder : "",
            .tls = name == "tls" ? tls_mode::on : tls_mode::between_hosts};
  }

  /// Lets time pass without a step.
  void advance(duration elapsed) { time_.advance(elapsed); }

  void step(duration elapsed = std::chrono::microseconds{10}) {
    time_.advance(elapsed);
    for (const auto& loop : loops_) {
      loop->check_events_soon();
      loop->step();
    }
  }

  [[nodiscard]] bool step_until(function_ref<bool()> done) {
    const auto limit = std::chrono::steady_clock::now() + std::chrono::seconds{30};
    for (; !done(); step())
      if (std::chrono::steady_clock::now() >= limit)
        return false;
    return true;
  }

  sim::network& network() { return network_; }
  mock_fabric& mock() { return fabric_; }

private:
  manual_clock time_;
  sim::network network_;
  mock_fabric fabric_;
  std::deque<std::unique_ptr<poller>> loops_;
};

/// Keeps all that a channel reports.
struct recorder final : channel_sink {
  void on_frame(frame&& arrived) override {
    EXPECT_FALSE(closed);
    headers.push_back(arrived.header());
    payloads.emplace_back(arrived.payload().begin(), arrived.payload().end());
    if (keep_leases)
      leases.push_back(std::move(arrived));
  }
  void on_sent(std::uint64_t count) override { sent = count; }
  void on_room() override { room = true; }
  void on_landed(region_key, std::size_t size) override { landed += size; }
  bool trusts_peer() const override { return trusting; }
  void on_closed(std::string why) override {
    EXPECT_FALSE(std::exchange(closed, true));
    cause = std::move(why);
  }

  std::vector<frame_header> headers;
  std::vector<bytes> payloads;
  bool keep_leases = false;
  std::deque<frame> leases;
  std::uint64_t sent = 0;
  std::size_t landed = 0;
  bool room = false;
  bool trusting = true;
  bool closed = false;
  std::string cause;
};

} // namespace tutti::test
