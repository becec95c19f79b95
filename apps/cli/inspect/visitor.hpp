#pragma once

#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_session.hpp"

namespace tutti::cli {

/// The command's connection to one process, which is made again whenever it is needed.
class visitor final : detail::connection_manager::client {
public:
  using transport_list = std::vector<std::unique_ptr<detail::transport>>;
  using route_list = std::vector<detail::connection_manager::route>;

  /// `ways` must outlive the visitor. `on_answer` must not destroy it.
  visitor(detail::poller& loop, const transport_list& ways, const std::string& secret,
          std::function<void(detail::admission::account)> on_answer);

  /// Where the process with that record listens, from the point of view of `here`.
  route_list routes_to(const detail::record& who, detail::host_id here) const;

  /// Does nothing while the last question is open.
  void ask(route_list routes, detail::admission::survey question, detail::duration patience);

  /// Whether the answer is still worth waiting for.
  bool awaited() const { return patience_.is_linked(); }

  /// Whether the last question has been neither answered nor refused.
  bool open() const { return question_.has_value(); }

  /// Why the last question was refused, or empty.
  const std::string& refusal() const { return refusal_; }

private:
  void call();
  void talk_over(std::unique_ptr<detail::channel> line);
  void on_end(const std::string& cause);
  void close_question(std::string refusal);

  detail::connection_manager::answer answer_to(detail::process_id) const override {
    return detail::connection_manager::answer::not_now;
  }
  void on_visitor(std::unique_ptr<detail::channel>) override {}
  void on_connected(detail::process_id, std::unique_ptr<detail::channel>) override {}
  void on_unreachable(detail::process_id, errc, std::string) override {}

  detail::poller& loop_;
  std::function<void(detail::admission::account)> on_answer_;
  detail::directory nobody_;
  std::unique_ptr<detail::connection_manager> board_;
  std::optional<detail::join_session> line_;
  /// Whether the line has brought an answer before.
  bool used_ = false;
  route_list routes_;
  std::optional<detail::admission::survey> question_;
  std::string refusal_;
  detail::timer patience_{[] {}};
};

} // namespace tutti::cli
