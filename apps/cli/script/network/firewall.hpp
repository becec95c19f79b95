#pragma once

#include "apps/cli/process/process_spawner.hpp"
#include "apps/cli/script/network/host_addresses.hpp"
#include "apps/cli/script/network/network_command.hpp"
#include "apps/cli/script/scenario/scenario.hpp"

#include <algorithm>
#include <cmath>

namespace tutti::cli::script {

/// The nftables rules for the packets between hosts. They are on the bridge and not on the hosts,
/// since a sender would be told of a packet that its own host drops. Each method throws a
/// `setup_error` if `nft` fails.
class firewall {
public:
  firewall(const scenario& plan, const process_spawner& spawner) : plan_(plan), spawner_(spawner) {}

  /// Tries the rules that the scenario will need, so that what the machine lacks shows early.
  void check_support() {
    if (const partition* cut = first_rejecting(plan_))
      apply(*cut);
    if (plan_.has_step<packet_loss>() || plan_.has_step<partition>() || plan_.has_step<flapping>())
      apply(partition{});
  }

  // Each of these faults replaces the last of its kind.

  void apply(const partition& split) {
    split_ = split;
    load_rules();
  }

  void apply(const packet_loss& loss) {
    loss_ = loss;
    load_rules();
  }

  void apply(const flapping& link) {
    flapping_ = link;
    is_down_ = false;
    next_change_ = {};
    update_flapping();
  }

  void apply(heal) {
    next_change_ = time_point::max();
    if (split_.ways.empty() && loss_.share == 0 && !is_down_)
      return;
    split_ = {};
    loss_ = {};
    is_down_ = false;
    load_rules();
  }

  /// When a flapping link next goes up or down, for which `update_flapping` must be called.
  time_point next_change() const { return next_change_; }

  void update_flapping() {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_change_)
      return;
    is_down_ = !is_down_;
    next_change_ = now + (is_down_ ? flapping_.down : flapping_.up);
    load_rules();
  }

private:
  /// A set in nft's syntax, with a name for each of these hosts.
  static std::string set_of(const numbers& hosts, std::string (*name_of)(int)) {
    std::vector<std::string> names(hosts.size());
    std::ranges::transform(hosts, names.begin(), name_of);
    return fmt::format("{{ {} }}", fmt::join(names, ", "));
  }

  static std::string on_bridge(const direction& way) {
    return fmt::format("iifname {} oifname {}", set_of(way.from, port_of), set_of(way.to, port_of));
  }

  /// Replaces a table, which may not be there yet.
  static std::string table(std::string_view family, std::string_view chains) {
    return fmt::format("table {0} faults\ndelete table {0} faults\ntable {0} faults {{\n{1}}}\n",
                       family, chains);
  }

  static std::string dropping(const std::vector<partition>& cuts, const packet_loss& loss) {
    std::string rules;
    for (const partition& cut : cuts)
      for (const direction& way : cut.ways)
        rules += on_bridge(way) + " drop\n";
    constexpr int scale = 1'000'000;
    if (const auto lost = std::lround(std::ceil(loss.share * scale)); lost > 0)
      for (const direction& way : loss.ways)
        rules +=
            fmt::format("{} numgen random mod {} <= {} drop\n", on_bridge(way), scale, lost - 1);
    return table(
        "bridge",
        fmt::format("chain forward {{\ntype filter hook forward priority 0;\n{}}}\n", rules));
  }

  // A packet is answered where it enters the bridge, so the answer need not cross the cut.
  static std::string rejecting(const std::vector<partition>& cuts) {
    std::map<int, std::string> rules_by_sender;
    for (const partition& cut : cuts) {
      for (const direction& way : cut.answer != rejection::none ? cut.ways : directions{}) {
        const auto match = "ip daddr " + set_of(way.to, address_of);
        for (const int sender : way.from) {
          if (cut.answer == rejection::reset)
            rules_by_sender[sender] += match + " ip protocol tcp reject with tcp reset\n";
          rules_by_sender[sender] += match + " reject with icmp type port-unreachable\n";
        }
      }
    }
    std::string chains;
    for (const auto& [sender, rules] : rules_by_sender)
      chains +=
          fmt::format("chain {0} {{\ntype filter hook ingress device {0} priority 0;\n{1}}}\n",
                      port_of(sender), rules);
    return table("netdev", chains);
  }

  /// The first cut of the scenario that answers packets, or null.
  static const partition* first_rejecting(const scenario& plan) {
    for (const step& each : plan.steps) {
      const auto* link = std::get_if<flapping>(&each.action);
      const auto* cut = link != nullptr ? &link->cut : std::get_if<partition>(&each.action);
      if (cut != nullptr && cut->answer != rejection::none)
        return cut;
    }
    return nullptr;
  }

  // One transaction replaces all rules.
  void load_rules() const {
    std::vector<partition> cuts{split_};
    if (is_down_)
      cuts.push_back(flapping_.cut);
    // Older kernels cannot reject at ingress, so only scenarios that need that table get it.
    run_network_command(spawner_, {.command = {"nft", "-f", "-"}}, "nftables",
                        dropping(cuts, loss_) +
                            (first_rejecting(plan_) != nullptr ? rejecting(cuts) : ""));
  }

  const scenario& plan_;
  const process_spawner& spawner_;
  partition split_;
  packet_loss loss_;
  flapping flapping_;
  bool is_down_ = false;
  time_point next_change_ = time_point::max();
};

} // namespace tutti::cli::script
