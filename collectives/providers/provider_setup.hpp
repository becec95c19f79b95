#pragma once

#include "collectives/engine/call_runner.hpp"

namespace tutti::detail {

/// Starts a communicator's providers, one after the other, and tears them down. Each step is a
/// small collective of point-to-point messages, so that all ranks keep or drop a provider together.
class provider_setup final : setup_services {
public:
  class client {
  public:
    virtual ~client() = default;
    /// Starts a collective in place, with root 0, and calls `go_on` if it succeeds.
    virtual void start_internal(collective_kind kind, std::span<std::byte> data, reduction how) = 0;
    /// Whether no internal collective is pending, and the collectives have not failed.
    virtual bool may_go_on() const = 0;
    virtual void on_providers_ready() = 0;
  };

  provider_setup(call_runner& runner, std::vector<scored_provider>& providers, client& user)
      : runner_(runner), providers_(providers), user_(user) {}

  bool begun() const { return step_ != step::not_started; }

  /// Starts the providers. `client::on_providers_ready` follows.
  void begin() { introduce_next(); }

  /// Tears down the providers. Call it whenever no collective is pending, until it returns true.
  /// Unless `together`, rank 0 does not wait for the others to leave.
  bool end(bool together);

  /// Takes the next step, after an internal collective has succeeded.
  void go_on();

  /// Why a provider was dropped, as far as this rank knows.
  const std::string& fallback() const { return fallback_; }

private:
  enum class step : std::uint8_t {
    not_started,
    gathering_records,
    receiving_size,
    receiving_descriptor,
    preparing,
    reporting,
    dropping,
    ready,
    tearing_down,
    over,
  };

  void allgather(std::span<std::byte> parts) override {
    start(step::preparing, collective_kind::allgather, parts);
  }
  void prepare_again() override;

  void introduce_next();
  void create_group();
  void receive_descriptor();
  void join();
  void take_reports();
  void signal_first(step next);
  void start(step next, collective_kind kind, std::span<std::byte> data, reduction how = {});
  void note(const error& why);

  scored_provider& current() { return providers_[current_]; }
  std::span<std::byte> word() { return std::as_writable_bytes(std::span{&word_, 1}); }

  call_runner& runner_;
  std::vector<scored_provider>& providers_;
  client& user_;
  step step_ = step::not_started;
  std::size_t current_ = 0;
  provider::bytes data_;
  std::uint64_t word_ = 0;
  std::string fallback_;
};

} // namespace tutti::detail
