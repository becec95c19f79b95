#include "actors/node/poller_assembly.hpp"

#include "actors/cluster/cluster_core.hpp"
#include "actors/membership/membership.hpp"
#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/receive_pool.hpp"
#include "actors/node/shutdown_sequence.hpp"
#include "actors/remote/courier.hpp"
#include "actors/windows/window_link.hpp"

#include <fmt/core.h>

namespace tutti::detail {

poller_assembly::poller_assembly(parts given, poller_assembly* leading)
    : node_context(std::move(given.values), std::move(given.system), std::move(given.progress),
                   given.self.hello.from, std::move(given.peers), leading),
      place_(std::move(given.place)), endpoints_(*this, given.self, std::move(given.transports)),
      pool_(std::make_unique<receive_pool>(*this, endpoints_)),
      messages_(*this, endpoints_, *pool_),
      courier_(std::make_unique<courier>(*this, endpoints_, messages_)),
      windows_(std::make_unique<window_table>(endpoints_)),
      members_(std::make_unique<membership>(*this, writable_peers(), endpoints_,
                                            static_cast<membership_client&>(*this),
                                            leading != nullptr ? &leading->members() : nullptr)),
      secret_(given.self.secret),
      shutdown_(std::make_unique<shutdown_sequence>(
          *this, writable_stop_state(),
          shutdown_sequence::parts{actors_, endpoints_, *pool_, *courier_, *members_})) {
  actors_.add_permanent(*pool_);
  actors_.add_permanent(*courier_);
  actors_.add_permanent(*members_);
  members_->post<membership::opened>();
  (leading != nullptr ? leading : this)->statistics_.add_poller([this] { return list_actors(); });
  if (leading != nullptr) {
    courier_->pass_warnings_to(leading->own_courier(), fmt::format("poller {}: ", index()));
  } else {
    remote_state::of(*courier_).names().before_look_up = [this](const std::string& name) {
      if (name == agent::published_as)
        services();
    };
  }
  for (extra_parts& each : given.further) {
    // Each poller has a job ID of its own, so that only pollers with the same index connect.
    ++given.self.hello.job;
    extra_.emplace_back(new poller_assembly{{values(), shared_system(), std::move(each.progress),
                                             given.self, peers().for_poller(pollers().size()),
                                             std::move(each.transports), std::move(each.place)},
                                            this});
  }
}

poller_assembly::~poller_assembly() = default;

std::shared_ptr<cluster_core> poller_assembly::services() {
  const std::lock_guard lock{services_mutex_};
  auto running = services_.lock();
  if (!running)
    services_ = running = cluster_core::start(*courier_, *members_);
  return running;
}

pinned_actor& poller_assembly::pool_actor() const {
  return *pool_;
}

pinned_actor* poller_assembly::endpoint_actor(process_id peer) const {
  return endpoints_.find(peer);
}

std::vector<pinned_actor*> poller_assembly::list_actors() const {
  auto all = actors_.all();
  for (const auto& [peer, each] : endpoints_.all())
    all.push_back(each.get());
  return all;
}

// -- What the parts ask of each other ------------------------------------------------------------

void poller_assembly::warn(warning_kind kind, std::string text) {
  courier_->warn(kind, std::move(text));
}

void poller_assembly::begin_stop() {
  threads().submit({[](void* subject) { static_cast<shutdown_sequence*>(subject)->advance(); },
                    shutdown_.get()});
}

void poller_assembly::on_change(const membership_change& change) {
  courier_->post<courier::changed>(change);
}

void poller_assembly::expel(std::string cause) {
  shutdown_->expel(std::move(cause));
}

void poller_assembly::give_up_on(process_id peer, std::string cause) {
  shutdown_->give_up_on(peer, std::move(cause));
}

void poller_assembly::on_first_stopped() {
  shutdown_->on_first_stopped();
}

void poller_assembly::answer_survey(const join_protocol::stats_request& asked,
                                    std::weak_ptr<join_session> asker) {
  statistics_.answer_survey(asked, std::move(asker));
}

} // namespace tutti::detail
