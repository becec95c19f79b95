#pragma once

#include "actors/core/engine.hpp"
#include "actors/core/operation.hpp"
#include "actors/core/typed_lane.hpp"

#include <map>
#include <variant>

namespace caf {
class actor;
class actor_system;
} // namespace caf

namespace tutti::detail {

class pending_list;
class pinned_actor;

/// What an actor says when it is asked for its state.
using state_report = std::map<std::string, std::variant<std::uint64_t, std::string>>;

/// A CAF handle that can be kept without including CAF.
using actor_handle = std::shared_ptr<const caf::actor>;

/// Collects what the actors say when they are asked for their statistics.
class statistics_query {
public:
  virtual ~statistics_query() = default;
  virtual void count(const pinned_actor& actor) = 0;

  /// Null if nobody wants to know of pending operations.
  virtual pending_list* pending() = 0;
};

/// A CAF actor whose execution context is a poller. Its mailbox has two lanes, both drained by that
/// poller, one message at a time: CAF's own, for monitors, links and requests for its state, and a
/// typed one for completions and commands. The CAF half is in `actors/caf/`, as CAF is slow to
/// compile.
class pinned_actor : public runnable {
public:
  pinned_actor(const char* name, poller& loop) : name_(name), loop_(loop) {}
  ~pinned_actor() override;

  /// Makes the actor known to `system`. Needs no progress lock.
  void launch(caf::actor_system& system, std::shared_ptr<engine> context);

  /// Ends the CAF actor: monitors fire, with `why` as the reason if there is one.
  void quit(const fault* why = nullptr);

  /// Null before `launch` and after `quit`.
  const actor_handle& caf_handle() const { return handle_; }

  const char* name() const { return name_; }
  state_report state() const;

  /// Posts a request for its counters and its pending operations.
  virtual void ask(std::shared_ptr<statistics_query> asker) = 0;

  void answer(statistics_query& asker) {
    asker.count(*this);
    if (pending_list* out = asker.pending())
      list_pending(*out);
  }

  /// Asks the actor to wind down: the node is stopping, or CAF has told the actor to exit.
  virtual void request_stop() = 0;

  /// Lets typed messages pile up until `release`, to watch what passes. Call both between steps.
  void hold() { scheduled_ = true; }
  void release() { loop_.schedule(*this); }

protected:
  virtual void report(state_report& out) const = 0;
  virtual void list_pending(pending_list&) {}
  virtual std::uint64_t queued() const = 0;
  virtual std::uint64_t handled() const = 0;

  poller& loop() const { return loop_; }

  void wake() {
    if (!std::exchange(scheduled_, true)) [[likely]]
      loop_.schedule(*this);
  }

  /// Whether the actor was at rest. If so, the caller must run it.
  bool rouse() { return !std::exchange(scheduled_, true); }

  void rest() { scheduled_ = false; }

private:
  const char* name_;
  poller& loop_;
  bool scheduled_ = false;
  actor_handle handle_;
};

/// The base of endpoints, pools and communicators. `Actor` has a `handle` for each of its messages.
template <class Actor>
class pinned : public pinned_actor, public operation_owner {
public:
  struct start {
    operation& op;
  };

  struct interrupted {
    operation_ref op;
    interruption why;
  };

  struct stop {};

  using pinned_actor::pinned_actor;

  /// Only the holder of the progress lock may post.
  template <class Message, class... Args>
  void post(Args&&... args) {
    wake();
    lane_.template push<Message>(std::forward<Args>(args)...);
  }

  void accept(operation& op) final { post<start>(op); }
  void interrupt(operation_ref op, interruption why) final {
    post<interrupted>(std::move(op), why);
  }
  void request_stop() final { post<stop>(); }
  void ask(std::shared_ptr<statistics_query> asker) final { post<asked>(std::move(asker)); }

protected:
  /// Whether the operation is still here. If it has moved on, the interruption follows it.
  bool is_ours(const interrupted& message) const {
    if (message.op->owning_actor == this)
      return true;
    message.op->interrupt(message.why);
    return false;
  }

  /// `post`, for a caller that is no actor. It empties the mailbox at once, which spares the actor
  /// a place among those that are ready.
  template <class Message, class... Args>
  void post_and_run(Args&&... args) {
    if (!rouse()) [[unlikely]]
      return lane_.template push<Message>(std::forward<Args>(args)...);
    lane_.template push_and_drain<Message>(static_cast<Actor*>(this), std::forward<Args>(args)...);
    rest();
  }

  /// The same for a message that must not wait, and is otherwise left out.
  template <class Message, class... Args>
  void post_if_at_rest(Args&&... args) {
    if (!rouse()) [[unlikely]]
      return;
    lane_.template push_and_drain<Message>(static_cast<Actor*>(this), std::forward<Args>(args)...);
    rest();
  }

  /// The body of the actor's `run`.
  template <class... Frequent>
  void drain() {
    lane_.template drain<Frequent...>(static_cast<Actor*>(this));
    rest();
  }

private:
  struct asked {
    void visit(pinned_actor& self) const { self.answer(*by); }
    std::shared_ptr<statistics_query> by;
  };

  std::uint64_t queued() const final { return lane_.size(); }
  std::uint64_t handled() const final { return lane_.handled(); }

  typed_lane<Actor> lane_;
};

} // namespace tutti::detail
