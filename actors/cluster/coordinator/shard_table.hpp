#pragma once

#include "actors/cluster/coordinator/service_table.hpp"

namespace tutti::detail {

/// The coordinator's record of who owns each shard of one name. A shard gets a new owner only when
/// the last has released it, or is no longer in the view.
class shard_table final : public service_table {
public:
  using service_table::service_table;

  bool remove_user(process_id gone) override;

  /// Takes `owns`, `paused` or `released`.
  void on_note(const note& news) override;

  /// Grants the free shards, starts the moves that are due, and tells the users what has changed.
  void decide(const situation& now) override;

  bool is_drained(process_id member, const std::set<process_id>& draining) const override;

private:
  enum class phase : std::uint8_t { free, granted, active, pausing, releasing };

  struct shard {
    phase at = phase::free;
    process_id owner{};
    std::uint64_t token = 0;
    handed_states states;
    /// The users that have yet to pause.
    std::set<process_id> unpaused;
    /// Whether the users have been told where it is, or that it is nowhere.
    bool announced = false;
  };

  struct user {
    bool hosts = false;
    /// Whether it has had the routes that were announced before it came.
    bool informed = false;
  };

  /// The shards of each member that takes some, but for those that it is giving up.
  using holdings = std::map<process_id, std::vector<std::uint32_t>>;

  void add_user(const note& declared) override;
  holdings hosts(const std::set<process_id>& draining) const;
  void grant_free_shards(holdings& held, std::uint64_t least_token);
  std::vector<std::uint32_t> choose_moves(holdings held) const;
  void begin_moves(const std::vector<std::uint32_t>& moving);
  void release_paused_shards();
  void announce(bool has_hosts);
  void send_all(note::verb what, std::map<process_id, std::vector<shard_entry>> entries) const;

  std::map<process_id, user> users_;
  std::vector<shard> shards_ = std::vector<shard>(defined_.shards);
};

} // namespace tutti::detail
