#pragma once

#include "apps/cli/process/process_spawner.hpp"
#include "apps/cli/script/scenario/scenario.hpp"

namespace tutti::cli::script {

/// The nftables rules for the packets between hosts. They are on the bridge and not on the hosts,
/// since a sender would be told of a packet that its own host drops. Each method throws a
/// `setup_error` if `nft` fails.
class firewall {
public:
  firewall(const scenario& plan, const process_spawner& spawner) : plan_(plan), spawner_(spawner) {}

  /// Tries the rules that the scenario will need, so that what the machine lacks shows early.
  void check_support();

  /// Each of these faults replaces the last of its kind.
  void apply(const partition& split);
  void apply(const packet_loss& loss);
  void apply(const flapping& link);
  void apply(heal);

  /// When a flapping link next goes up or down, for which `update_flapping` must be called.
  time_point next_change() const { return next_change_; }
  void update_flapping();

private:
  void load_rules() const;

  const scenario& plan_;
  const process_spawner& spawner_;
  partition split_;
  packet_loss loss_;
  flapping flapping_;
  bool is_down_ = false;
  time_point next_change_ = time_point::max();
};

} // namespace tutti::cli::script
