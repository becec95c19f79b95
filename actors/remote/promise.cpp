#include "actors/remote/promise.hpp"

#include "actors/caf/function_actors.hpp"
#include "actors/remote/remote_state.hpp"

namespace tutti::detail {

/// What a promise and its request share. All but `awaited` needs the progress lock.
struct promise_link {
  std::atomic<bool> awaited{true};
  /// Set from the request's beginning to its end.
  operation* op = nullptr;
  decltype(actor_slot::fill) fill = nullptr;
};

namespace {

struct promised_call final : courier_call {
  promised_call(courier& at, std::string text)
      : courier_call(at.node(), envelope::any_peer, std::move(text)), state(remote_state::of(at)) {
    owning_actor = &at;
  }
  ~promised_call() override { link->awaited = false; }

  void begin() override {
    link->op = this;
    state.add_promised(*this);
  }

  void withdraw() override {
    link->op = nullptr;
    link->awaited = false;
  }

  remote_state& state;
  const std::shared_ptr<promise_link> link = std::make_shared<promise_link>();
};

constexpr duration longest_poll_pause = std::chrono::milliseconds{16};

void poll_after(caf::actor_system& system, duration pause, const promise& end,
                const std::function<bool()>& holds) {
  run_after(system, pause, [&system, pause, end, holds] {
    if (holds())
      end.succeed();
    else if (end.is_awaited())
      poll_after(system, std::min(2 * pause, longest_poll_pause), end, holds);
  });
}

} // namespace

struct promise::state {
  state(std::shared_ptr<remote_context> at, std::shared_ptr<promise_link> to)
      : context(std::move(at)), link(std::move(to)) {}

  ~state() {
    end([](operation& op) {
      op.fail(op.node->expelled() ? op.node->why_stopped()
                                  : fault{errc::stopped, "the service that had it has ended"});
    });
  }

  // The request was started before, so the courier has begun it by the time of this callback.
  void end(auto how) {
    if (link->awaited.exchange(false))
      context->later([link = link, how = std::move(how)]() mutable {
        if (operation* op = std::exchange(link->op, nullptr)) {
          op->unlink();
          how(*op);
        }
      });
  }

  const std::shared_ptr<remote_context> context;
  const std::shared_ptr<promise_link> link;
};

void promise::succeed(std::unique_ptr<holder> result) const {
  if (state_)
    state_->end([result = std::move(result)](operation& op) mutable {
      op.owner.swap(result);
      op.succeed();
    });
}

void promise::succeed_with(actor_ptr found) const {
  if (state_)
    state_->end([fill = state_->link->fill, found = std::move(found)](operation& op) mutable {
      fill(*op.owner, std::move(found));
      op.succeed();
    });
}

void promise::fail(errc code, std::string cause) const {
  if (state_)
    state_->end([why = fault{code, std::move(cause)}](operation& op) { op.fail(why); });
}

bool promise::is_awaited() const {
  return state_ && state_->link->awaited && !state_->context->closed();
}

promised_request make_promise(courier& owner, std::string what, deadline limit, actor_slot into,
                              if_dropped then) {
  auto* const op = new promised_call{owner, std::move(what)};
  op->owner = std::move(into.handle);
  op->link->fill = into.fill;
  if (then == if_dropped::run_on)
    op->kind = operation_kind::flush;
  promise end{std::make_shared<promise::state>(op->state.context().shared_from_this(), op->link)};
  return {owner.node().start(op, limit), std::move(end)};
}

void poll_until(caf::actor_system& system, const promise& end, const std::function<bool()>& holds) {
  poll_after(system, std::chrono::microseconds{250}, end, holds);
}

} // namespace tutti::detail
