#pragma once

#include "actors/caf/compat.hpp"
#include "runtime/base/clock.hpp"

#include <tutti/membership.hpp>

#include <caf/system_messages.hpp>

#include <functional>

namespace tutti::detail {

/// The logic of a hidden, ordinary actor of Tutti's own. Its methods run in that actor.
class service {
public:
  virtual ~service() = default;

  virtual void on_start(caf::scheduled_actor& self) = 0;
  virtual void on_bytes(const actor_ptr& /*sender*/, const std::string& /*bytes*/) {}
  virtual void on_change(const membership_change& /*change*/) {}

  /// Returns whether the actor goes on.
  virtual bool survives(const caf::exit_msg& /*exit*/) { return false; }
};

/// A handle to such an actor. Any thread may use it.
class service_actor {
public:
  service_actor(caf::actor_system& system, std::unique_ptr<service> logic);

  /// Nothing runs before this.
  void start() const;

  const actor_ptr& handle() const { return handle_; }

  /// Runs `task` in the actor, unless that has exited by then.
  void run(std::function<void()> task, duration delay = {}) const;

private:
  class actor;
  struct tasks;

  std::shared_ptr<tasks> tasks_;
  actor_ptr handle_;
};

/// A request of `self` with an `ok_atom`. It calls `then` when that has ended in any way.
caf::mailbox_element_ptr make_question(caf::scheduled_actor& self,
                                       const std::function<void()>& then);

/// Starts an actor that was spawned with `lazy_init`, and has it respond anonymously. Unless it
/// handles exits itself, `ask_to_exit` then waits a while for the answers to its own requests, on
/// which its answers may depend.
void start_as_entity(const actor_ptr& actor);

/// Ends an actor once it has handled its messages, or else as soon as it can.
void ask_to_exit(const actor_ptr& actor);
void kill_actor(const actor_ptr& actor);

} // namespace tutti::detail
