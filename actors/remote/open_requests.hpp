#pragma once

#include "actors/caf/compat.hpp"
#include "actors/core/operation.hpp"
#include "actors/remote/actor_name.hpp"

#include <boost/container/small_vector.hpp>

#include <unordered_map>

namespace tutti::detail {

class pending_list;

/// The requests of local actors that other processes have yet to answer. CAF would let them wait
/// for their timeout when such a process dies. It needs the progress lock.
class open_requests {
public:
  /// What a dump says of a request. `types` must outlive this object.
  struct subject {
    caf::actor_id receiver = 0;
    name_ptr name;
    const std::string* types = nullptr;
  };

  void add(const actor_ptr& requester, caf::message_id id, process_id to, subject about);

  /// The request has been answered, or delegated back to this process.
  void remove(caf::actor_id requester, caf::message_id id);
  void remove_all_of(caf::actor_id requester) { by_requester_.erase(requester); }

  /// Returns false if the request is not open.
  bool on_delegated(caf::actor_id requester, caf::message_id id, process_id from, process_id to);

  /// Fails the requests that `peer` may have had. If it has left in order, all that it delegated
  /// has gone out, so those requests stay open.
  void fail_at(process_id peer, bool orderly, const caf::error& why);
  void fail_all(const caf::error& why) {
    fail_if([](const request&) { return true; }, why);
  }

  /// `peer` has no handle to the requester left, so it has dropped what it has not answered. Such
  /// requests wait for their timeout, as local ones do, unless there are too many to remember.
  void on_dropped(caf::actor_id requester, process_id peer);

  std::uint64_t size() const;

  void list_pending(pending_list& out, function_ref<name_ptr(caf::actor_id)> local_name) const;

private:
  /// How often a process has been given the request, less how often it has passed it on. The news
  /// of that comes from several processes, in any order.
  struct hop_count {
    process_id process;
    int balance;
  };

  struct request {
    caf::message_id id;
    boost::container::small_vector<hop_count, 2> hops;
    subject about;
  };

  struct requester_state {
    caf::weak_actor_ptr address;
    std::unordered_map<std::uint64_t, request> requests;
  };

  void fail_if(function_ref<bool(const request&)> lost, const caf::error& why);

  std::unordered_map<caf::actor_id, requester_state> by_requester_;
};

} // namespace tutti::detail
