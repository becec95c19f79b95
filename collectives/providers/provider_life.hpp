#pragma once

#include "collectives/engine/provider.hpp"

namespace tutti::detail {

/// Starts a communicator's providers, one after the other, and ends them. Each step is a small
/// collective of point-to-point messages, so that all ranks come to the same verdict.
class provider_life {
public:
  provider_life(communicator_actor& home, std::vector<bid>& bids) : home_(home), bids_(bids) {}

  bool begun() const { return step_ != step::unborn; }
  bool ending() const { return ending_; }

  /// Tells the communicator when the providers are ready.
  void begin();

  /// Call it when no collective is pending, until it returns true. Unless `together`, rank 0 does
  /// not wait for the others to leave.
  bool end(bool together);

  /// One of our own collectives has succeeded.
  void go_on();

  bool preparing() const { return step_ == step::preparing; }

  /// For a provider that prepares. It works in place.
  void allgather(std::span<std::byte> parts) {
    start(step::preparing, collective_kind::allgather, parts);
  }

  /// Why a provider was dropped, as far as this rank knows.
  const std::string& fallback() const { return fallback_; }

private:
  enum class step : std::uint8_t {
    unborn,
    gathering_cards,
    hearing_verdict,
    hearing_descriptor,
    preparing,
    reporting,
    dropping,
    living,
    parting,
    over,
  };

  void introduce_next();
  void create_group();
  void hear_descriptor();
  void join();
  void take_reports();
  void release_group(std::size_t index);
  void signal_first(step next);
  void start(step next, collective_kind kind, std::span<std::byte> data, reduction how = {});
  void note(const error& why);

  bid& current() { return bids_[current_]; }
  std::span<std::byte> word() { return std::as_writable_bytes(std::span{&word_, 1}); }

  communicator_actor& home_;
  std::vector<bid>& bids_;
  step step_ = step::unborn;
  bool ending_ = false;
  std::size_t current_ = 0;
  /// On rank 0, for each bid.
  std::vector<bool> has_group_;
  provider::bytes data_;
  std::uint64_t word_ = 0;
  std::string fallback_;
};

} // namespace tutti::detail
