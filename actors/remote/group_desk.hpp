#pragma once

#include "actors/remote/courier_call.hpp"
#include "actors/remote/group_view.hpp"

namespace tutti::detail {

class pending_list;

/// The opening of a group.
struct group_opening final : courier_call {
  group_opening(courier& mail, std::shared_ptr<group_view> opened, std::size_t members);

  void begin(mail_room& room) override;
  bool make_do(mail_room& room) override;
  void withdraw(mail_room& room) override;

  std::shared_ptr<group_view> view;
  std::size_t at_least;
  /// The ranks that have yet to list their members.
  std::set<process_id> awaited;
  /// How often it has been looked at since one of them did.
  int quiet_looks = 0;
};

/// Keeps groups. No rank is special: each knows its own members, and a rank that opens a group
/// subscribes at all. Apart from `open` and `forget`, it runs in errands.
class group_desk {
public:
  using subscriber = std::pair<process_id, std::uint64_t>;

  explicit group_desk(mail_room& room);

  // -- Our members --------------------------------------------------------------------------------

  void join(const std::string& name, offered_actor newcomer);
  void leave(const std::string& name, caf::actor_id id);
  void on_exit(caf::actor_id id);
  void on_subscribe(const std::string& name, subscriber who, const actor_interface& wanted);
  void on_unsubscribe(subscriber who);

  // -- Our views ----------------------------------------------------------------------------------

  void open(group_opening& op);
  void forget(group_opening& op);
  void close_view(std::uint64_t ticket);

  /// Null frees the seat.
  void on_seat(std::uint64_t ticket, seat place, actor_ptr actor);
  void on_listed(std::uint64_t ticket, process_id peer);
  void on_refused(std::uint64_t ticket, process_id peer, const fault& why);

  void on_joined(process_id newcomer);
  void on_peer_gone(process_id peer);
  void close(const fault& why);

  void list_pending(pending_list& out) const;

private:
  struct local_group {
    std::map<std::uint32_t, offered_actor> members;
    /// Seats below the highest that are free.
    std::set<std::uint32_t> vacant;
    std::map<subscriber, actor_interface> subscribers;

    bool unused() const { return members.empty() && subscribers.empty(); }
  };

  struct subscription {
    std::weak_ptr<group_view> view;
    /// Null once it has ended.
    group_opening* opening = nullptr;
  };

  void introduce(subscriber who, const actor_interface& wanted, std::uint32_t number,
                 const offered_actor& member);
  void unsubscribe_if(function_ref<bool(subscriber)> gone);
  void send_to(const std::vector<process_id>& homes, std::uint64_t ticket,
               const caf::message& contents);
  void finish_if_due(subscription& ours);
  void look_at_openings();

  mail_room& room_;
  timer next_look_;
  std::map<std::string, local_group> groups_;
  /// The seat of each member, by its ID and its group.
  std::map<std::pair<caf::actor_id, std::string>, std::uint32_t> seats_;
  std::map<std::uint64_t, subscription> subscriptions_;
};

} // namespace tutti::detail
