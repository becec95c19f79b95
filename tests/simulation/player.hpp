#pragma once

#include "node_core.hpp"
#include "simulation/conversation.hpp"
#include "simulation/team.hpp"

#include <map>

namespace tutti::test {

/// One simulated process: a real node, and an application that uses it at random.
class player {
public:
  /// `place` is its name in the simulated network.
  player(std::shared_ptr<detail::node_core> core, detail::process_id place);

  process id() const { return id_; }
  detail::process_id place() const { return place_; }
  detail::node_core& core() const { return *detail::node_core::of(node_); }
  const tally& operations() const { return operations_; }
  const std::optional<team>& teamwork() const { return team_; }
  conversation& with(process peer);

  /// The members, as its subscription has told them.
  std::vector<process> view() const;
  std::vector<process> members() const { return node_.members(); }

  void step();
  void act(dice& luck);
  void finish_teamwork();
  bool idle() const { return operations_.idle() && !(team_ && team_->busy()); }
  void check_order() const;

  void quiesce(detail::duration leave);
  void resume();
  void leave();

  /// Whether it has neither crashed nor left, nor been expelled.
  bool survives() const { return !crashed && !leaving && !core().expelled(); }

  bool crashed = false;
  bool leaving = false;
  bool quiesced = false;
  /// Whether something befell it for which it may be declared dead.
  bool exposed = false;
  detail::time_point frozen_until{};

private:
  void on_change(const membership_change& change);
  void greet(process peer);

  tally operations_;
  std::map<process, conversation> conversations_;
  std::optional<team> team_;
  /// The last that was heard of each process.
  std::map<process, membership_change::kind> heard_;
  bool told_it_is_out_ = false;
  detail::process_id place_;
  node node_;
  process id_;
};

} // namespace tutti::test
