#pragma once

#include "actors/remote/post_office.hpp"
#include "runtime/base/process_id.hpp"

#include <tutti/detail/actor_slot.hpp>

namespace tutti::detail {

/// A member's place in a group. A rank gives a newcomer its lowest free number, so an actor that
/// replaces another takes over its keys.
struct seat {
  process_id home;
  std::uint32_t number;

  friend auto operator<=>(const seat&, const seat&) = default;
};

/// The members of a group as this process knows them. Any thread may use it.
class group_view {
public:
  group_view(std::shared_ptr<post_office> office, std::string group, actor_interface interface)
      : name(std::move(group)), wanted(std::move(interface)), office_(std::move(office)) {}
  group_view(const group_view&) = delete;
  group_view& operator=(const group_view&) = delete;
  ~group_view();

  std::size_t size() const;
  std::vector<actor_ptr> members() const;
  actor_ptr next();
  actor_ptr for_key(std::string_view key) const;

  /// Null frees the seat.
  void set(seat place, actor_ptr actor);
  void remove_if(function_ref<bool(process_id home)> gone);

  const std::string name;
  const actor_interface wanted;
  /// Of its subscription. The courier sets it.
  std::atomic<std::uint64_t> ticket{0};

private:
  struct member {
    seat place;
    actor_ptr actor;
  };

  std::shared_ptr<post_office> office_;
  mutable std::mutex mutex_;
  /// By seat.
  std::vector<member> members_;
  std::size_t turn_ = 0;
};

} // namespace tutti::detail
