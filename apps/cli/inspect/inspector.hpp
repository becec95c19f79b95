#pragma once

#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_session.hpp"

namespace tutti::cli {

/// Lets many connection managers share one transport. Each inspector needs its own manager, since a
/// manager makes only one connection at a time for a non-member.
class borrowed_transport final : public detail::transport {
public:
  explicit borrowed_transport(detail::transport& real) : real_(real) {}

  std::string_view name() const override { return real_.name(); }
  detail::duration latency() const override { return real_.latency(); }
  std::string address() const override { return {}; }
  bool may_reset() const override { return real_.may_reset(); }

  std::vector<std::string> routes(std::string_view address, bool same_host) const override {
    return real_.routes(address, same_host);
  }

  result<std::unique_ptr<detail::channel>> dial(const std::string& route) override {
    return real_.dial(route);
  }

  bool poll() override { return false; }
  bool arm() override { return true; }

private:
  detail::transport& real_;
};

/// The command's connection to one process of a job, which is made again whenever it is needed.
/// Only the poller's thread may use it.
class inspector final : detail::connection_manager::client {
public:
  using transport_list = std::vector<std::unique_ptr<detail::transport>>;
  using route_list = std::vector<detail::connection_manager::route>;

  /// `transports` must outlive the inspector. `on_answer` must not destroy it.
  inspector(detail::poller& loop, const transport_list& transports, const std::string& secret,
            std::function<void(detail::join_protocol::stats_reply)> on_answer)
      : loop_(loop), on_answer_(std::move(on_answer)),
        connections_(detail::connection_manager::make(
            {loop, empty_directory_, detail::credentials{{.from = detail::stranger}, secret},
             dial_timeout, borrow(transports)},
            *this)) {}

  /// Where the process with that record listens, from the point of view of `here`.
  route_list routes_to(const detail::record& who, detail::host_id here) const {
    return connections_->routes_to(who.address_record, who.host == here);
  }

  /// Sends a request, unless the last one is still open.
  void ask(route_list routes, detail::join_protocol::stats_request request,
           detail::duration timeout) {
    if (request_)
      return;
    routes_ = std::move(routes);
    request_ = request;
    refusal_.clear();
    loop_.start(timeout_, timeout);
    if (session_)
      session_->send(request);
    else
      connect();
  }

  /// Whether the answer is still worth waiting for.
  bool awaited() const { return timeout_.is_linked(); }

  /// Whether the last request has been neither answered nor refused.
  bool open() const { return request_.has_value(); }

  /// Why the last request was refused, or empty.
  const std::string& refusal() const { return refusal_; }

private:
  /// A connection to a frozen process stays open that long, so that attempts do not pile up at its
  /// socket.
  static constexpr detail::duration dial_timeout = std::chrono::hours{1};

  static transport_list borrow(const transport_list& transports) {
    transport_list borrowed;
    for (const auto& each : transports)
      borrowed.push_back(std::make_unique<borrowed_transport>(*each));
    return borrowed;
  }

  void connect() {
    if (routes_.empty())
      return finish_request("it listens on no shm or tcp address that this host reaches");
    connections_->connect_as_stranger(routes_, dial_timeout,
                                      [this](result<std::unique_ptr<detail::channel>> channel) {
                                        if (channel)
                                          start_session(std::move(*channel));
                                        else
                                          finish_request(channel.error().cause());
                                      });
  }

  void start_session(std::unique_ptr<detail::channel> channel) {
    const auto on_message = [this](detail::join_protocol::message received) {
      auto* answer = std::get_if<detail::join_protocol::stats_reply>(&received);
      used_ = answer != nullptr && request_;
      if (!used_)
        return on_end("it answered out of turn");
      finish_request({});
      on_answer_(std::move(*answer));
    };
    used_ = false;
    session_.emplace(
        loop_, std::move(channel), detail::join_protocol::longest_answer,
        detail::join_session::handlers{on_message, [this](const auto& cause) { on_end(cause); }});
    session_->send(*request_);
  }

  // A member closes the session of an inspector that has been silent for a while, so we connect
  // again.
  void on_end(const std::string& cause) {
    session_.reset();
    if (request_ && used_)
      connect();
    else if (request_)
      finish_request(cause);
  }

  void finish_request(std::string refusal) {
    request_.reset();
    timeout_.stop();
    refusal_ = std::move(refusal);
  }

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
