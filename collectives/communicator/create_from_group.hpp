#pragma once

#include "collectives/engine/collective.hpp"
#include "collectives/recovery/notice.hpp"

#include <map>

namespace tutti::detail {

class pending_list;
class communicator_manager;

/// Runs `communicator::of`, which makes a communicator from a list of processes, with no parent. It
/// is a part of the communicator manager.
///
/// The listed process with the lowest ID leads. The leader and each other process send each other a
/// registration, and the leader then sends everybody the list of contexts. A registration that
/// finds no call with its list is dropped, since the other side's will follow. Every second, those
/// who wait send theirs again and insist. A process refuses that if its latest call with the key
/// had another list or has failed.
class group_creation {
public:
  explicit group_creation(communicator_manager& manager) : manager_(manager) {}

  void start(operation& op);
  void interrupt(operation& op, interruption why);
  void look_again(operation& op);

  /// Returns false if the notice is not about `communicator::of`.
  bool on_notice(process_id from, const notice& text);
  void on_loss(const collective_failure& reason);
  void stop();
  void list_pending(pending_list& out) const;

  struct call;

private:
  /// What is remembered of the latest call with a key.
  struct record {
    std::uint32_t key;
    std::uint64_t digest;
    std::optional<collective_failure> failure;
  };

  void send_registrations(call& ours, bool insisting);
  void on_registration(process_id from, context_id theirs, const notice::registration& text);
  void on_context_list(process_id from, const notice::context_list& text);
  void on_refusal(process_id from, const notice& envelope, const notice::refusal& text);
  void refuse(member whom, context_id ours, std::uint32_t key, const collective_failure& reason);
  void complete_if_all_came(call& ours);
  void succeed(call& ours);
  void fail(call& ours, const collective_failure& reason);
  void retire(call& ours, std::optional<collective_failure> failure);
  call* find(std::uint32_t key) const;

  communicator_manager& manager_;
  std::map<std::uint32_t, call*> pending_;
  /// Oldest first.
  std::vector<record> past_;
};

} // namespace tutti::detail
