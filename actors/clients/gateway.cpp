#include "actors/clients/gateway.hpp"

#include "runtime/base/addresses.hpp"
#include "runtime/base/descriptor_room.hpp"

namespace tutti::detail {

std::shared_ptr<gateway> gateway::of(cluster_core& core) {
  return std::static_pointer_cast<gateway>(core.front([&] {
    auto made = std::make_shared<gateway>(core.context());
    core.context()->remote().extend(made);
    return made;
  }));
}

void gateway::offer(std::string name, client_offer what) {
  context_->later([self = shared_from_this(), name = std::move(name), what = std::move(what)] {
    self->offers_[name] = what;
  });
}

// -- Listening -----------------------------------------------------------------------------------

void gateway::listen(port where, promise end) {
  context_->later([self = shared_from_this(), where = std::move(where), end = std::move(end)] {
    if (const auto why = self->open_port(where, end))
      end.fail(why->code, why->cause);
  });
}

std::optional<fault> gateway::open_port(const port& where, const promise& end) {
  if (is_leaving_ || connections_)
    return fault{errc::invalid_argument,
                 is_leaving_ ? "this member is leaving" : "this member serves clients already"};
  node_context& node = *context_->node;
  auto carrier = where.open(node.loop());
  if (!carrier)
    return fault{carrier.error().code(), carrier.error().message()};
  const auto routes = (*carrier)->routes((*carrier)->address(), true);
  const auto own = routes.empty() ? std::nullopt : host_and_port::parse(routes.front());
  max_clients_ = std::min<std::size_t>(where.max_clients, INT32_MAX);
  make_room_for_peers(node.peers().size() * node.pollers().size() + max_clients_);
  connections_ = std::make_shared<stranger_connections>(node.loop(), std::move(*carrier),
                                                        where.secret, node.values().connect_timeout,
                                                        std::bind_front(&gateway::on_caller, this));
  end.succeed(std::make_unique<holder_of<std::uint16_t>>(
      std::uint16_t{own.value_or(host_and_port{}).port}));
  return std::nullopt;
}

// A few more than the limit are let in, only to be told why they cannot stay.
void gateway::on_caller(std::unique_ptr<channel> chan) {
  if (sessions_.size() >= max_clients_ + connection_manager::spare_callers)
    return context_->node->loop().dispose(std::move(chan));
  ++accepted_;
  sessions_.push_back(client_session::open(
      {context_, offers_, received_, std::bind_front(&gateway::on_end, this)}, std::move(chan)));
  if (sessions_.size() > max_clients_)
    sessions_.back()->turn_away(
        {errc::overflow, fmt::format("it has max_clients ({}) clients already", max_clients_)});
}

void gateway::on_end(client_session& ended, const fault& why) {
  if (why.code != errc::peer_left) {
    ++dropped_;
    context_->node->warn(warning_kind::other, fmt::format("hung up on the client at {}: {}",
                                                          ended.address(), why.cause));
  }
  ended.close();
  sessions_.remove_if([&](const auto& each) { return each.get() == &ended; });
  if (sessions_.empty())
    hang_up_on_all();
}

// -- Ending --------------------------------------------------------------------------------------

void gateway::drain(std::shared_ptr<void> open) {
  context_->later([self = shared_from_this(), open = std::move(open)] {
    if (!self->sessions_.empty())
      self->drains_.push_back(open);
    if (std::exchange(self->is_leaving_, true) || !self->connections_)
      return;
    self->connections_->suspend();
    for (const auto& each : self->sessions_)
      each->ask_to_leave();
    node_context& node = *self->context_->node;
    node.loop().start(self->drain_limit_, node.values().stop_timeout);
  });
}

void gateway::hang_up_on_all() {
  drain_limit_.stop();
  for (const auto& each : std::exchange(sessions_, {}))
    each->close();
  drains_.clear();
}

void gateway::close(std::shared_ptr<void>) {
  is_leaving_ = true;
  hang_up_on_all();
  dispose_last(context_->node->loop(), std::move(connections_));
}

void gateway::finish() {
  offers_.clear();
}

void gateway::count(statistics_query& out) {
  out.add({"clients",
           {},
           {{"connected", sessions_.size()},
            {"accepted", accepted_},
            {"dropped", dropped_},
            {"received", received_}}});
}

} // namespace tutti::detail
