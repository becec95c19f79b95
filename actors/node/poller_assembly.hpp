#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/inspect/statistics_collector.hpp"
#include "actors/membership/membership_client.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/message_router.hpp"

#include <tutti/node.hpp>

namespace tutti::detail {

class cluster_core;
class courier;
class membership;
class shutdown_sequence;
class window_table;

/// Builds and owns the parts of one poller, and hands each the others that it uses. The parts see
/// it only as their `node_context`; only code that starts from a public `node` names this class.
/// The assembly of a node's first poller owns those of the others.
class poller_assembly final : public node_context, membership_client {
public:
  /// What a poller beyond the first has of its own.
  struct extra_parts {
    std::shared_ptr<progress_engine> progress;
    std::vector<std::unique_ptr<transport>> transports;
    poller_place place;
  };

  /// All that a node is given. A simulation brings its own clock and transports.
  struct parts {
    config values;
    std::shared_ptr<caf::actor_system> system;
    std::shared_ptr<progress_engine> progress;
    credentials self;
    directory peers;
    std::vector<std::unique_ptr<transport>> transports;
    poller_place place;
    std::vector<extra_parts> further;
  };

  static const std::shared_ptr<poller_assembly>& of(const node& owner) { return owner.assembly_; }

  explicit poller_assembly(parts given) : poller_assembly(std::move(given), nullptr) {}
  ~poller_assembly() override;

  /// The assembly of the poller with that index. Only the first poller's knows the others.
  poller_assembly& of_poller(std::size_t wanted) {
    return wanted == 0 ? *this : *extra_[wanted - 1];
  }

  const poller_place& place() const { return place_; }
  actor_registry& actors() { return actors_; }
  endpoint_table& endpoints() { return endpoints_; }
  message_router& messages() { return messages_; }
  courier& own_courier() const { return *courier_; }
  window_table& windows() const { return *windows_; }
  membership& members() const { return *members_; }

  /// The cluster services, which start when this process or a peer first needs them. Only the first
  /// poller has them. Any thread may call it.
  std::shared_ptr<cluster_core> services();

  bool is_the_jobs_secret(std::string_view text) const { return text == secret_; }

  /// A simulation sets it, to open the port for clients in place of TCP.
  std::function<std::unique_ptr<transport>(poller&)> open_client_port;

  /// Only the first poller's is in use. It asks all pollers.
  statistics_collector& statistics() { return statistics_; }

  pinned_actor& pool_actor() const;

  // These two need the progress lock.
  pinned_actor* endpoint_actor(process_id peer) const;
  std::vector<pinned_actor*> list_actors() const;

  void warn(warning_kind kind, std::string text) override;
  void begin_stop() override;

private:
  poller_assembly(parts given, poller_assembly* leading);

  void route(operation& op) override { messages_.route(op); }
  void on_change(const membership_change& change) override;
  void expel(std::string cause) override;
  void give_up_on(process_id peer, std::string cause) override;
  void on_first_stopped() override;
  void answer_survey(const join_protocol::stats_request& asked,
                     std::weak_ptr<join_session> asker) override;

  poller_place place_;
  endpoint_table endpoints_;
  std::unique_ptr<receive_pool> pool_;
  message_router messages_;
  std::unique_ptr<courier> courier_;
  std::unique_ptr<window_table> windows_;
  std::unique_ptr<membership> members_;
  const std::string secret_;
  std::mutex services_mutex_;
  /// The courier keeps them until the node stops.
  std::weak_ptr<cluster_core> services_;
  actor_registry actors_{*this};
  std::unique_ptr<shutdown_sequence> shutdown_;
  statistics_collector statistics_{*this};
  std::vector<std::unique_ptr<poller_assembly>> extra_;
};

} // namespace tutti::detail
