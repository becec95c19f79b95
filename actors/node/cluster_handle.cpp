// The public calls of `cluster` and `supervisor`.

#include "actors/clients/gateway.hpp"
#include "actors/cluster/supervision.hpp"
#include "actors/node/poller_assembly.hpp"
#include "actors/node/start_client.hpp"
#include "runtime/base/failure.hpp"
#include "transports/tcp/factory.hpp"

namespace tutti {

namespace {

result<detail::gateway::port> port_for(const detail::poller_assembly& node,
                                       const serving_options& options) {
  const auto secret = detail::client_secret(options.secret, options.secret_file);
  if (!secret)
    return tl::unexpected{secret.error()};
  if (node.is_the_jobs_secret(*secret))
    return detail::failure(errc::invalid_setting, {},
                           "the clients' secret is the job's own, with which they could join it");
  detail::config where{.ports = {options.port, options.port},
                       .interface = options.interface,
                       .tls = detail::tls_mode::on};
  const auto open = [simulated = node.open_client_port, where, secret](detail::poller& loop) {
    return simulated ? simulated(loop)
                     : detail::tcp::open(loop, where, detail::reach::other_hosts, *secret);
  };
  return detail::gateway::port{open, *secret, options.max_clients};
}

} // namespace

cluster cluster::of(const node& member, const std::vector<std::string>& roles) {
  auto core = detail::poller_assembly::of(member)->services();
  core->add_roles(roles);
  return cluster{std::move(core)};
}

caf::actor_system& cluster::system() const {
  return core_->context()->system;
}

request<void> cluster::start_publish(std::string name, caf::strong_actor_ptr actor,
                                     detail::actor_interface offered) const {
  return request<void>{core_->publish(std::move(name), {std::move(actor), std::move(offered)})};
}

void cluster::unpublish(std::string name) const {
  core_->unpublish(std::move(name));
}

detail::request_base cluster::start_lookup(std::string name, detail::actor_slot into,
                                           deadline limit) const {
  return core_->look_up(std::move(name), std::move(into), limit);
}

detail::request_base cluster::declare(detail::declaration what, detail::actor_slot into,
                                      deadline limit) const {
  return core_->declare(std::move(what), std::move(into), limit);
}

void cluster::add_offer(std::string name, detail::client_offer what) const {
  detail::gateway::of(*core_)->offer(std::move(name), std::move(what));
}

request<std::uint16_t> cluster::serve_clients(const serving_options& options) const {
  const detail::cluster_context& context = *core_->context();
  auto promised =
      detail::make_promise(context.mail, "serve clients", {}, {}, detail::if_dropped::run_on);
  if (auto port = port_for(static_cast<detail::poller_assembly&>(*context.node), options))
    detail::gateway::of(*core_)->listen(std::move(*port), std::move(promised.end));
  else
    promised.end.fail(port.error().code(), port.error().cause());
  return request<std::uint16_t>{std::move(promised.request)};
}

request<void> cluster::drain(deadline limit) const {
  return request<void>{core_->drain(limit)};
}

// -- Supervisors ---------------------------------------------------------------------------------

result<supervisor> supervisor::start(const node& member, const supervisor_options& options) {
  if (options.max_restarts < 0 || options.within.count() <= 0 || options.first_pause.count() < 0 ||
      options.longest_pause < options.first_pause)
    return detail::failure(errc::invalid_argument, "start a supervisor",
                           "max_restarts and first_pause cannot be negative, within must be "
                           "positive, and longest_pause at least first_pause");
  const auto& parts = *detail::poller_assembly::of(member);
  return supervisor{detail::supervision::start(
      std::make_shared<detail::cluster_context>(parts.own_courier(), parts.members()), options)};
}

caf::actor supervisor::actor() const {
  return caf::actor_cast<caf::actor>(shared_->actor());
}

void supervisor::stop() const {
  detail::ask_to_exit(shared_->actor());
}

caf::strong_actor_ptr
supervisor::add_local(std::function<caf::strong_actor_ptr(caf::actor_system&)> make) const {
  return shared_->add({std::move(make)});
}

detail::request_base supervisor::add_remote(rank home, std::string type, caf::message args,
                                            detail::actor_slot into) const {
  auto wanted = into.wanted;
  auto promised = detail::make_promise(shared_->mail(), "supervise '" + type + "'", {},
                                       std::move(into), detail::if_dropped::run_on);
  shared_->add({nullptr, home, std::move(type), std::move(args), std::move(wanted)},
               std::move(promised.end));
  return std::move(promised.request);
}

} // namespace tutti
