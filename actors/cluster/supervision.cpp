#include "actors/cluster/supervision.hpp"

#include "actors/caf/logger_guard.hpp"
#include "actors/cluster/supervised_handle.hpp"

#include <caf/scheduled_actor.hpp>

#include <deque>

namespace tutti::detail {

/// The supervisor's actor. It is linked to its children, so that they end with it or its process.
class supervision::logic final : public service {
public:
  /// Ends its handle with it.
  struct child {
    ~child() { supervised_handle::of(handle).end(reason); }

    recipe how;
    actor_ptr handle;
    promise first_start;
    actor_ptr running;
    std::deque<time_point> failures;
    caf::error reason = caf::exit_reason::user_shutdown;
  };

  using child_ptr = std::shared_ptr<child>;

  logic(std::shared_ptr<cluster_context> context, const supervisor_options& options,
        std::weak_ptr<supervision> owner)
      : context_(std::move(context)), options_(options), owner_(std::move(owner)) {}

  ~logic() override {
    // The links tell the children next. Without a handle they would end before that.
    for (const auto& [address, each] : running_)
      self_->attach_functor([kept = each->running] {});
    context_->set_actor(std::nullopt);
    context_->remote().retract(owner_.lock());
  }

  void start(const child_ptr& next) {
    if (!next->how.make)
      return start_on(next, candidates_for(*next));
    try {
      const logger_guard guard;
      const actor_ptr made = next->how.make(context_->system);
      made ? adopt(next, made)
           : on_failure(next, caf::make_error(caf::sec::runtime_error, "the handle is null"));
    } catch (const std::exception& thrown) {
      on_failure(next, caf::make_error(caf::sec::runtime_error, std::string{thrown.what()}));
    }
  }

private:
  void on_start(caf::scheduled_actor& self) override { self_ = &self; }

  /// The last is tried first. The others take turns, so that a dead member's children spread.
  std::vector<rank> candidates_for(const child& next) {
    if (next.failures.empty())
      return {next.how.home};
    std::vector<rank> all;
    for (const process_id each : context_->node->peers().living())
      all.emplace_back(rank_of(each));
    if (!all.empty())
      std::ranges::rotate(all, all.begin() + static_cast<std::ptrdiff_t>(++turn_ % all.size()));
    if (std::erase(all, next.how.home) != 0)
      all.push_back(next.how.home);
    return all;
  }

  void start_on(const child_ptr& next, std::vector<rank> candidates) {
    if (candidates.empty())
      return on_failure(next, caf::make_error(caf::sec::runtime_error,
                                              "no member can spawn '" + next->how.type + "'"));
    const rank home = candidates.back();
    candidates.pop_back();
    auto slot = actor_slot::make<caf::actor>(context_->system);
    slot.wanted = next->how.interface;
    request<caf::actor>{
        start_spawn(context_->mail, home, next->how.type, next->how.args, std::move(slot), {})}
        .then(
            self_,
            [this, next](const caf::actor& made) { adopt(next, caf::actor_cast<actor_ptr>(made)); },
            [this, next, candidates](const error& why) {
              next->failures.empty() ? next->first_start.fail(why.code(), why.message())
                                     : start_on(next, candidates);
            });
  }

  void adopt(const child_ptr& next, const actor_ptr& made) {
    next->running = made;
    running_[made->address()] = next;
    self_->link_to(made->address());
    supervised_handle::of(next->handle).lead_to(made);
    std::exchange(next->first_start, {}).succeed_with(next->handle);
  }

  bool survives(const caf::exit_msg& exit) override {
    const auto found = running_.extract(exit.source);
    if (!found)
      return !exit.reason;
    const child_ptr& ended = found.mapped();
    ended->running = nullptr;
    ended->reason = exit.reason;
    supervised_handle::of(ended->handle).lead_to(nullptr);
    if (exit.reason && exit.reason != caf::exit_reason::user_shutdown)
      on_failure(ended, exit.reason);
    return true;
  }

  void on_failure(const child_ptr& failed, const caf::error& reason) {
    const time_point now = context_->system.clock().now();
    auto& times = failed->failures;
    std::erase_if(times, [&](time_point each) { return now - each > options_.within; });
    times.push_back(now);
    failed->reason = reason;
    if (std::ssize(times) > options_.max_restarts) {
      context_->node->warn(
          warning_kind::other,
          fmt::format("a supervisor gives up, since a child has failed {} times: {}", times.size(),
                      to_string(reason)));
      return self_->quit(reason);
    }
    duration pause = options_.first_pause;
    for (std::size_t i = 1; i < times.size() && pause < options_.longest_pause; ++i)
      pause += std::min(pause, options_.longest_pause - pause);
    context_->in_actor([this, failed] { start(failed); }, pause);
  }

  std::shared_ptr<cluster_context> context_;
  supervisor_options options_;
  std::weak_ptr<supervision> owner_;
  caf::scheduled_actor* self_ = nullptr;
  std::map<caf::actor_addr, child_ptr> running_;
  std::size_t turn_ = 0;
};

std::shared_ptr<supervision> supervision::start(std::shared_ptr<cluster_context> context,
                                                const supervisor_options& options) {
  auto made = std::make_shared<supervision>(std::move(context), options);
  cluster_context& shared = *made->context_;
  auto own = std::make_unique<logic>(made->context_, options, made);
  made->logic_ = own.get();
  const service_actor spawned{shared.system, std::move(own)};
  made->actor_ = spawned.handle();
  shared.set_actor(spawned);
  spawned.start();
  shared.remote().extend(made);
  return made;
}

actor_ptr supervision::add(recipe how, promise end) {
  const auto added = std::make_shared<logic::child>();
  added->how = std::move(how);
  added->handle =
      forwarding_actor::make<supervised_handle>(context_->system, context_, options_.max_waiting);
  added->first_start = std::move(end);
  context_->in_actor([own = logic_, added] { own->start(added); });
  return added->handle;
}

} // namespace tutti::detail
