#include "actors/cluster/cluster_core.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

/// Leaves room for the tokens of millions of views in a signed 64-bit column.
constexpr std::uint64_t highest_token_base = std::uint64_t{1} << 62;

std::optional<fault> objection_to(const placement_options& options) {
  if (options.shards == 0 || options.shards > most_shards)
    return fault{errc::invalid_argument, fmt::format("shards must be from 1 to {}", most_shards)};
  if (options.idle <= duration::zero())
    return fault{errc::invalid_argument, "idle must be longer than 0"};
  if (options.max_waiting == 0)
    return fault{errc::invalid_argument, "max_waiting must be at least 1"};
  if (options.tokens_above > highest_token_base)
    return fault{errc::invalid_argument, "tokens_above must be at most 2^62"};
  return std::nullopt;
}

} // namespace

std::shared_ptr<cluster_core> cluster_core::start(courier& mail, membership& members) {
  const auto context = std::make_shared<cluster_context>(mail, members);
  auto made = std::make_shared<cluster_core>(context);
  if (context->remote().context().closed())
    return made;
  auto logic = std::make_unique<agent>(
      context, made->shards_, made->topics_, [&node = mail.node(), &members] {
        return node.start(new control_call{node, &members, envelope::any_peer, "view"}, {});
      });
  made->agent_ = logic.get();
  const service_actor spawned{context->system, std::move(logic)};
  context->set_actor(spawned);
  spawned.start();
  static_cast<void>(detail::publish(mail, agent::published_as, spawned.handle(), {}));
  context->remote().extend(made);
  return made;
}

std::shared_ptr<cluster_core::front_end>
cluster_core::front(function_ref<std::shared_ptr<front_end>()> make) {
  const std::lock_guard lock{mutex_};
  auto known = front_.lock();
  if (!known)
    front_ = known = make();
  return known;
}

void cluster_core::in_agent(std::function<void(agent&)> task) const {
  context_->in_actor([own = agent_, task = std::move(task)] { task(*own); });
}

// -- Calls ---------------------------------------------------------------------------------------

void cluster_core::add_roles(const std::vector<std::string>& roles) {
  const std::lock_guard lock{mutex_};
  roles_.insert(roles.begin(), roles.end());
}

request_base cluster_core::declare(declaration declared, actor_slot into, deadline limit) {
  const bool is_topic = declared.kind == service_kind::topic;
  const auto what = fmt::format("{} '{}'",
                                is_topic         ? "open the topic"
                                : declared.spawn ? "offer to run"
                                                 : "find",
                                declared.name);
  auto interface = into.wanted;
  auto [request, end] = make_promise(context_->mail, what, limit, std::move(into));
  placement_options& options = declared.options;
  if (declared.kind != service_kind::entities)
    options.shards = 1;
  if (const auto why = objection_to(options)) {
    end.fail(why->code, why->cause);
    return std::move(request);
  }
  if (!declared.spawn && !is_topic)
    options.shards = 0;
  if (const std::lock_guard lock{mutex_}; !options.role.empty() && !roles_.contains(options.role))
    declared.spawn = nullptr;
  in_agent([declared = std::move(declared), interface = std::move(interface),
            end = std::move(end)](agent& own) { own.declare(declared, interface, end); });
  return std::move(request);
}

request_base cluster_core::publish(std::string name, offered_actor offered) {
  auto [request, end] =
      make_promise(context_->mail, "publish '" + name + "'", {}, {}, if_dropped::run_on);
  if (const auto why = cannot_offer(context_->remote().context(), offered.actor))
    end.fail(why->code, why->cause);
  else
    in_agent([name = std::move(name), offered = std::move(offered),
              end = std::move(end)](agent& own) { own.names().publish(name, offered, end); });
  return std::move(request);
}

void cluster_core::unpublish(std::string name) {
  in_agent([name = std::move(name)](agent& own) { own.names().unpublish(name); });
}

request_base cluster_core::look_up(std::string name, actor_slot into, deadline limit) {
  auto wanted = into.wanted;
  auto [request, end] =
      make_promise(context_->mail, "look up '" + name + "'", limit, std::move(into));
  in_agent([name = std::move(name), wanted = std::move(wanted), end = std::move(end)](agent& own) {
    own.names().look_up(name, wanted, end);
  });
  return std::move(request);
}

// -- Ending --------------------------------------------------------------------------------------

// The front end goes first, since its open requests may still need this member's shards and routes.
request_base cluster_core::drain(deadline limit) {
  auto [request, end] = make_promise(context_->mail, "drain", limit, {}, if_dropped::run_on);
  const auto leave = [self = shared_from_this(), end = std::move(end)] {
    const cluster_context& context = *self->context_;
    self->leave_when_all_is_sent(end, context.system.clock().now() +
                                          context.node->values().stop_timeout);
  };
  const std::shared_ptr<void> open{nullptr, [self = shared_from_this(), leave](void*) {
                                     self->in_agent([leave](agent& own) { own.drain(leave); });
                                   }};
  std::unique_lock lock{mutex_};
  const auto front = front_.lock();
  lock.unlock();
  if (front)
    front->drain(open);
  return std::move(request);
}

void cluster_core::leave_when_all_is_sent(const promise& end, time_point limit) {
  if ((shards_->any_message_waits() || topics_->any_message_waits()) &&
      context_->system.clock().now() < limit)
    return context_->in_actor(
        [self = shared_from_this(), end, limit] { self->leave_when_all_is_sent(end, limit); },
        std::chrono::milliseconds{2});
  end.succeed();
  context_->later([node = context_->node] { node->begin_stop(); });
}

void cluster_core::close(std::shared_ptr<void> open) {
  if (const auto ended = context_->set_actor(std::nullopt))
    kill_actor(ended->handle());
  shards_->close(context_->node->why_stopped(), open);
  topics_->close();
}

// -- Inspection ----------------------------------------------------------------------------------

void cluster_core::count(statistics_query& out) {
  shards_->count(out, context_->members.lease_left());
  topics_->count(out);
}

void cluster_core::list_pending(pending_list& out) {
  shards_->list_pending(out);
  topics_->list_pending(out);
}

} // namespace tutti::detail
