#pragma once

#include "actors/remote/courier_call.hpp"
#include "actors/remote/group_view.hpp"
#include "actors/remote/name_registry.hpp"
#include "actors/remote/service_sender.hpp"

namespace tutti::detail {

class pending_list;

/// Keeps groups of actors. No rank is special: each knows its own members, and a rank that opens a
/// group subscribes to all ranks. It runs in callbacks, except for `make_view` and what a
/// `group_opening` does in the courier's handlers.
class group_service {
public:
  /// The request of `node::open_group`.
  struct group_opening final : courier_call {
    group_opening(group_service& service, std::shared_ptr<group_view> opened, std::size_t members);

    void begin() override { groups.open(*this); }
    bool succeed_at_deadline() override;
    void withdraw() override { groups.subscriptions_.at(id).opening = nullptr; }

    group_service& groups;
    std::shared_ptr<group_view> view;
    std::size_t at_least;
    /// The ranks that have yet to list their members.
    std::set<process_id> awaited;
    /// How many ticks have passed since one of them did.
    int quiet_ticks = 0;
  };

  /// A process, and the ID of its call.
  using subscriber = std::pair<process_id, std::uint64_t>;

  group_service(node_context& node, remote_context& context, warning_log& log, exports& exported,
                service_sender& sender)
      : node_(node), context_(context), log_(log), exports_(exported), sender_(sender) {}

  // -- Our members --------------------------------------------------------------------------------

  void join(const std::string& name, offered_actor added);
  void leave(const std::string& name, caf::actor_id id);
  void on_exit(caf::actor_id id);
  void on_subscribe(const std::string& name, subscriber who, const actor_interface& wanted);
  void on_unsubscribe(subscriber who);

  // -- Our views ----------------------------------------------------------------------------------

  /// Any thread may call it. The subscription ends when the view is destroyed.
  std::shared_ptr<group_view> make_view(std::string name, actor_interface wanted);

  /// Null frees the slot.
  void on_slot(std::uint64_t call_id, group_slot slot, actor_ptr actor);
  void on_listed(std::uint64_t call_id, process_id peer);
  void on_refused(std::uint64_t call_id, process_id peer, const fault& why);

  void on_joined(process_id peer);
  void on_peer_gone(process_id peer);
  void close(const fault& why);

  void list_pending(pending_list& out) const;

private:
  struct local_group {
    std::map<std::uint32_t, offered_actor> members;
    /// The free slots below the highest that was ever taken.
    std::set<std::uint32_t> free_slots;
    std::map<subscriber, actor_interface> subscribers;

    bool unused() const { return members.empty() && subscribers.empty(); }
  };

  struct subscription {
    std::weak_ptr<group_view> view;
    /// Null once the request has ended.
    group_opening* opening = nullptr;
  };

  void open(group_opening& op);
  void close_view(std::uint64_t call_id);
  void announce_member(subscriber who, const actor_interface& wanted, std::uint32_t number,
                       const offered_actor& member);
  void unsubscribe_if(function_ref<bool(subscriber)> gone);
  void send_to(const std::vector<process_id>& homes, std::uint64_t call_id,
               const caf::message& contents);
  void finish_if_due(subscription& ours);
  void on_tick();

  node_context& node_;
  remote_context& context_;
  warning_log& log_;
  exports& exports_;
  service_sender& sender_;
  timer tick_{[this] { context_.later([this] { on_tick(); }); }};
  std::map<std::string, local_group> groups_;
  /// The slot of each member, by its ID and its group.
  std::map<std::pair<caf::actor_id, std::string>, std::uint32_t> slots_;
  std::map<std::uint64_t, subscription> subscriptions_;
};

} // namespace tutti::detail
