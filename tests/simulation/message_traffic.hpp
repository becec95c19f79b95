#pragma once

#include "simulation/operation_tracker.hpp"
#include "simulation/seeded_random.hpp"

#include <tutti/communicator.hpp>

namespace tutti::test {

inline std::string name_of(process who) {
  return "process " + std::to_string(who.rank.value()) + "." + std::to_string(who.incarnation);
}

/// What one process has sent to another and received from it. Each message carries both their names
/// and its number, which decide the rest of it.
class message_traffic {
public:
  /// `untimed` messages have no deadline, so between live peers they all arrive.
  enum kind : std::uint8_t { untimed, timed, active };

  message_traffic(operation_tracker& operations, process self, process peer)
      : operations_(operations), self_(self), peer_(peer) {}

  void open(const communicator& on, rank peer) { route_.emplace(on, peer); }
  bool is_open() const { return route_.has_value(); }

  void send(kind which, deadline limit = {});
  void receive(kind which, deadline limit = {});
  void send_active(const node& from);
  void on_active(std::span<const std::byte> payload);
  static process author_of(std::span<const std::byte> payload);

  /// Posts the untimed sends and receives that `other_side`, the peer's side, is waiting for.
  void catch_up_with(const message_traffic& other_side);

  /// Nothing doubled or reordered, whatever happened.
  void check_order() const;

  /// Nothing lost or failed, for two that have lived throughout.
  void check_complete(const message_traffic& other_side) const;

private:
  struct stream {
    std::uint64_t sent = 0;
    /// The number that each receive got, in the order of posting.
    std::deque<std::optional<std::uint64_t>> got;
  };

  std::uint64_t read(std::span<const std::byte> message) const;
  void note(kind which, const error& why);

  operation_tracker& operations_;
  process self_;
  process peer_;
  std::optional<std::pair<communicator, rank>> route_;
  std::array<stream, 3> streams_;
  std::optional<error> first_failure_;
};

} // namespace tutti::test
