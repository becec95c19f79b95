#pragma once

#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_session.hpp"

namespace tutti::cli {

/// The command's connection to one process of a job, which is made again whenever it is needed.
/// Only the poller's thread may use it.
class inspector final : detail::connection_manager::client {
public:
  using transport_list = std::vector<std::unique_ptr<detail::transport>>;
  using route_list = std::vector<detail::connection_manager::route>;

  /// `transports` must outlive the inspector. `on_answer` must not destroy it.
  inspector(detail::poller& loop, const transport_list& transports, const std::string& secret,
            std::function<void(detail::join_protocol::stats_reply)> on_answer);

  /// Where the process with that record listens, from the point of view of `here`.
  route_list routes_to(const detail::record& who, detail::host_id here) const;

  /// Sends a request, unless the last one is still open.
  void ask(route_list routes, detail::join_protocol::stats_request request,
           detail::duration timeout);

  /// Whether the answer is still worth waiting for.
  bool awaited() const { return timeout_.is_linked(); }

  /// Whether the last request has been neither answered nor refused.
  bool open() const { return request_.has_value(); }

  /// Why the last request was refused, or empty.
  const std::string& refusal() const { return refusal_; }

private:
  void connect();
  void start_session(std::unique_ptr<detail::channel> channel);
  void on_end(const std::string& cause);
  void finish_request(std::string refusal);

  detail::connection_manager::answer answer_to(detail::process_id) const override {
    return detail::connection_manager::answer::not_now;
  }
  void on_stranger(std::unique_ptr<detail::channel>) override {}
  void on_connected(detail::process_id, std::unique_ptr<detail::channel>) override {}
  void on_unreachable(detail::process_id, errc, std::string) override {}

  detail::poller& loop_;
  std::function<void(detail::join_protocol::stats_reply)> on_answer_;
  detail::directory empty_directory_;
  std::unique_ptr<detail::connection_manager> connections_;
  std::optional<detail::join_session> session_;
  /// Whether the session has brought an answer before.
  bool used_ = false;
  route_list routes_;
  std::optional<detail::join_protocol::stats_request> request_;
  std::string refusal_;
  detail::timer timeout_{[] {}};
};

} // namespace tutti::cli
