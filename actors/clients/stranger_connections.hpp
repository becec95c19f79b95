#pragma once

#include "transports/connect/connection_manager.hpp"

namespace tutti::detail {

/// Makes or accepts connections that prove the clients' secret, and belong to no job. It needs the
/// progress lock.
class stranger_connections final : connection_manager::client {
public:
  /// `on_caller` may be empty if the transport does not listen.
  stranger_connections(poller& loop, std::unique_ptr<transport> carrier, std::string secret,
                       duration timeout, transport::acceptor on_caller)
      : transport_name_(carrier->name()), on_caller_(std::move(on_caller)) {
    dial_context context{loop, nobody_, {{.from = stranger}, std::move(secret)}, timeout};
    context.transports.push_back(std::move(carrier));
    manager_ = connection_manager::make(std::move(context), *this);
  }

  /// Takes the first of the `routes` that answers.
  void dial(const std::vector<std::string>& routes, duration limit,
            connection_manager::connect_handler then) {
    std::vector<connection_manager::route> all;
    for (const std::string& each : routes)
      all.push_back({transport_name_, each});
    manager_->connect_as_stranger(all, limit, std::move(then));
  }

  /// Stops listening and dialing, for good.
  void suspend() { manager_->suspend(); }

private:
  connection_manager::answer answer_to(process_id) const override {
    return connection_manager::answer::not_now;
  }
  void on_stranger(std::unique_ptr<channel> chan) override { on_caller_(std::move(chan)); }
  void on_connected(process_id, std::unique_ptr<channel>) override {}
  void on_unreachable(process_id, errc, std::string) override {}

  std::string transport_name_;
  transport::acceptor on_caller_;
  directory nobody_;
  std::unique_ptr<connection_manager> manager_;
};

/// Destroys `connections` after this step, and after the channels that were disposed of before.
inline void dispose_last(poller& loop, std::shared_ptr<stranger_connections> connections) {
  if (!connections)
    return;
  connections->suspend();
  loop.dispose(
      std::shared_ptr<void>{nullptr, [&loop, kept = std::move(connections)](void*) mutable {
                              loop.dispose(std::move(kept));
                            }});
}

} // namespace tutti::detail
