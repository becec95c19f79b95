#pragma once

#include "actors/core/operation.hpp"
#include "actors/core/progress_engine.hpp"
#include "actors/core/typed_mailbox.hpp"
#include "runtime/progress/working_set.hpp"

#include <tutti/counters.hpp>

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

/// A null actor for a null handle.
caf::actor unwrap(const actor_handle& handle);

/// Collects what the actors say when they are asked for their statistics.
class statistics_query {
public:
  virtual ~statistics_query() = default;
  virtual void count(const pinned_actor& actor) = 0;

  /// Takes the counters of something that is no actor of the node. It adds the poller's labels.
  virtual void add(counter_set part) = 0;

  /// Null if nobody wants to know of pending operations.
  virtual pending_list* pending() = 0;
};

/// A CAF actor that runs on a poller. It has two mailboxes, both drained by that poller, one
/// message at a time: CAF's own, for monitors, links and requests for its state, and a
/// `typed_mailbox` for completions and commands. The CAF half is in `actors/caf/`, as CAF is slow
/// to compile.
class pinned_actor : public runnable {
public:
  pinned_actor(const char* name, poller& loop) : name_(name), loop_(loop) {}
  ~pinned_actor() override;

  /// Makes the actor known to `system`. Needs no progress lock.
  void launch(caf::actor_system& system, std::shared_ptr<progress_engine> progress);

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
    count_parts(asker);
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
  virtual void count_parts(statistics_query&) const {}
  virtual void list_pending(pending_list&) {}
  virtual std::uint64_t queued() const = 0;
  virtual std::uint64_t handled() const = 0;

  poller& loop() const { return loop_; }

  void wake() {
    if (!std::exchange(scheduled_, true)) [[likely]]
      loop_.schedule(*this);
  }

  /// Returns whether the actor was idle. If so, the caller must run it, and then call `set_idle`.
  bool try_activate() { return !std::exchange(scheduled_, true); }

  void set_idle() { scheduled_ = false; }

private:
  const char* name_;
  actor_handle handle_;
  poller& loop_;
  bool scheduled_ = false;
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
    mailbox_.template push<Message>(std::forward<Args>(args)...);
  }

  void accept(operation& op) final { post<start>(op); }
  void interrupt(operation_ref op, interruption why) final {
    post<interrupted>(std::move(op), why);
  }
  void request_stop() final { post<stop>(); }
  void ask(std::shared_ptr<statistics_query> asker) override { post<asked>(std::move(asker)); }

protected:
  /// Whether the operation is still here. If it has moved on, the interruption follows it.
  bool is_ours(const interrupted& message) const {
    if (message.op->owning_actor == this)
      return true;
    message.op->interrupt(message.why);
    return false;
  }

  /// Like `post`, for a caller that is no actor. An idle actor handles the message at once, without
  /// passing through the poller's run queue.
  template <class Message, class... Args>
  void post_and_run(Args&&... args) {
    if (!try_activate()) [[unlikely]]
      return mailbox_.template push<Message>(std::forward<Args>(args)...);
    mailbox_.template push_and_drain<Message>(static_cast<Actor*>(this),
                                              std::forward<Args>(args)...);
    set_idle();
  }

  /// The same, but unless the actor is idle, it drops the message and returns false.
  template <class Message, class... Args>
  bool post_if_idle(Args&&... args) {
    if (!try_activate()) [[unlikely]]
      return false;
    mailbox_.template push_and_drain<Message>(static_cast<Actor*>(this),
                                              std::forward<Args>(args)...);
    set_idle();
    return true;
  }

  /// Adds the start of the actor, up to its member `end`, as far as a single message touches it.
  void list_start(working_set& out, const void* end) const {
    out.add_range(this, mailbox_.later_cells().data());
    out.add_range(std::to_address(mailbox_.later_cells().end()), end);
  }

  /// The body of the actor's `run`.
  template <class... Frequent>
  void drain() {
    mailbox_.template drain<Frequent...>(static_cast<Actor*>(this));
    set_idle();
  }

private:
  struct asked {
    void visit(pinned_actor& self) const { self.answer(*by); }
    std::shared_ptr<statistics_query> by;
  };

  std::uint64_t queued() const final { return mailbox_.size(); }
  std::uint64_t handled() const final { return mailbox_.handled(); }

  typed_mailbox<Actor> mailbox_;
};

} // namespace tutti::detail
