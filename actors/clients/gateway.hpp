#pragma once

#include "actors/clients/client_session.hpp"
#include "actors/clients/stranger_connections.hpp"
#include "actors/cluster/cluster_core.hpp"

namespace tutti::detail {

/// A member's port for clients, with what it offers them. Any thread may call its public methods.
/// The rest runs in the courier's callbacks.
class gateway final : public remote_extension,
                      public cluster_core::front_end,
                      public std::enable_shared_from_this<gateway> {
public:
  struct port {
    std::function<result<std::unique_ptr<transport>>(poller&)> open;
    std::string secret;
    std::size_t max_clients = 0;
  };

  /// Makes it at the first call.
  static std::shared_ptr<gateway> of(cluster_core& core);

  explicit gateway(std::shared_ptr<cluster_context> context) : context_(std::move(context)) {}

  void offer(std::string name, client_offer what);

  /// `end` gets the port's number.
  void listen(port where, promise end);

  void drain(std::shared_ptr<void> open) override;

private:
  void close(std::shared_ptr<void> open) override;
  void finish() override;
  void count(statistics_query& out) override;

  std::optional<fault> open_port(const port& where, const promise& end);
  void on_caller(std::unique_ptr<channel> chan);
  void on_end(client_session& ended, const fault& why);
  void hang_up_on_all();

  const std::shared_ptr<cluster_context> context_;
  offer_table offers_;
  std::shared_ptr<stranger_connections> connections_;
  std::size_t max_clients_ = 0;
  /// By the order of their arrival.
  std::list<std::shared_ptr<client_session>> sessions_;
  bool is_leaving_ = false;
  /// These are dropped when the last client has gone.
  std::vector<std::shared_ptr<void>> drains_;
  timer drain_limit_{
      [this] { context_->later([self = shared_from_this()] { self->hang_up_on_all(); }); }};
  std::uint64_t accepted_ = 0;
  std::uint64_t dropped_ = 0;
  std::uint64_t received_ = 0;
};

} // namespace tutti::detail
