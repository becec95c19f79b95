#pragma once

#include "apps/cli/script/scenario.hpp"
#include "apps/cli/spawner.hpp"

namespace tutti::cli::script {

/// What the bridge does to the packets between hosts. It is there and not on the hosts, since a
/// sender would be told of a packet that its own host drops. Each method throws an `obstacle` if
/// `nft` fails.
class firewall {
public:
  firewall(const scenario& plan, const spawner& tools) : plan_(plan), tools_(tools) {}

  /// Tries the rules that the scenario will need, so that what the machine lacks shows early.
  void rehearse();

  /// Each replaces the last of its kind.
  void apply(const partition& split);
  void apply(const packet_loss& loss);
  void apply(const flapping& link);
  void apply(heal);

  /// When a flapping link next goes up or down, for which `keep_time` must be called.
  time_point next_change() const { return next_change_; }
  void keep_time();

private:
  void load_rules() const;

  const scenario& plan_;
  const spawner& tools_;
  partition split_;
  packet_loss loss_;
  flapping flapping_;
  bool is_down_ = false;
  time_point next_change_ = time_point::max();
};

} // namespace tutti::cli::script
