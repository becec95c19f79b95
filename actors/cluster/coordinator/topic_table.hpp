#pragma once

#include "actors/cluster/coordinator/service_table.hpp"

namespace tutti::detail {

/// The coordinator's record of which processes subscribe to one topic. Only those that publish are
/// told, so a subscriber costs the other subscribers nothing.
class topic_table final : public service_table {
public:
  using service_table::service_table;

  bool remove_user(process_id gone) override {
    set_demand(gone, demand::none);
    publishers_.erase(gone);
    users_.erase(gone);
    return !users_.empty();
  }

  /// Takes `subscribe`, `publishing` or `seen`.
  void on_note(const note& news) override {
    if (news.what == note::verb::publishing)
      publishers_.try_emplace(news.member);
    if (const auto found = publishers_.find(news.member);
        news.what == note::verb::seen && found != publishers_.end())
      found->second.seen = news.version;
    if (news.what != note::verb::subscribe)
      return;
    set_demand(news.member, news.wants);
    if (news.call != 0)
      unanswered_.push_back({news.member, news.call, version_ + (changes_.empty() ? 0 : 1)});
  }

  void decide(const situation&) override {
    const auto changes = std::exchange(changes_, {});
    version_ += changes.empty() ? 0 : 1;
    std::uint64_t seen_by_all = version_;
    for (auto& [member, each] : publishers_) {
      if (!std::exchange(each.informed, true))
        send_(member, {.what = note::verb::all_demands,
                       .name = name_,
                       .demands = demands_,
                       .version = version_});
      else if (!changes.empty())
        send_(member, {.what = note::verb::new_demands,
                       .name = name_,
                       .demands = changes,
                       .version = version_});
      seen_by_all = std::min(seen_by_all, each.seen);
    }
    std::erase_if(unanswered_, [&](const subscription& each) {
      if (each.version <= seen_by_all)
        send_(each.member, {.what = note::verb::accept, .call = each.call});
      return each.version <= seen_by_all;
    });
  }

private:
  struct publisher {
    bool informed = false;
    std::uint64_t seen = 0;
  };

  struct subscription {
    process_id member;
    std::uint64_t call;
    /// The first that has its demand.
    std::uint64_t version;
  };

  void add_user(const note& declared) override { users_.insert(declared.member); }

  void set_demand(process_id member, demand wants) {
    if (std::exchange(demands_[member], wants) != wants)
      changes_[member] = wants;
    if (wants == demand::none)
      demands_.erase(member);
  }

  std::set<process_id> users_;
  std::map<process_id, publisher> publishers_;
  std::map<process_id, demand> demands_;
  std::map<process_id, demand> changes_;
  std::uint64_t version_ = 0;
  std::vector<subscription> unanswered_;
};

} // namespace tutti::detail
