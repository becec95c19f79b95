#include "apps/cli/inspect/visitor.hpp"

namespace tutti::cli {

namespace {

/// A call to a frozen process stays open that long, so that calls do not pile up at its socket.
constexpr detail::duration longest_call = std::chrono::hours{1};

/// Lets many connection managers dial through one transport, as each makes only one visit at a
/// time.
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

detail::credentials stranger_with(const std::string& secret) {
  return {{.from = detail::stranger}, secret};
}

visitor::transport_list borrow(const visitor::transport_list& ways) {
  visitor::transport_list borrowed;
  for (const auto& each : ways)
    borrowed.push_back(std::make_unique<borrowed_transport>(*each));
  return borrowed;
}

} // namespace

visitor::visitor(detail::poller& loop, const transport_list& ways, const std::string& secret,
                 std::function<void(detail::admission::account)> on_answer)
    : loop_(loop), on_answer_(std::move(on_answer)),
      board_(detail::connection_manager::make(
          {loop, nobody_, stranger_with(secret), longest_call, borrow(ways)}, *this)) {}

visitor::route_list visitor::routes_to(const detail::record& who, detail::host_id here) const {
  return board_->routes_to(who.card, who.host == here);
}

void visitor::ask(route_list routes, detail::admission::survey question,
                  detail::duration patience) {
  if (question_)
    return;
  routes_ = std::move(routes);
  question_ = question;
  refusal_.clear();
  loop_.start(patience_, patience);
  if (line_)
    line_->send(question);
  else
    call();
}

void visitor::call() {
  if (routes_.empty())
    return close_question("it listens on no shm or tcp address that this host reaches");
  board_->visit(routes_, longest_call, [this](result<std::unique_ptr<detail::channel>> line) {
    if (line)
      talk_over(std::move(*line));
    else
      close_question(line.error().cause());
  });
}

void visitor::talk_over(std::unique_ptr<detail::channel> line) {
  const auto on_message = [this](detail::admission::message said) {
    auto* answer = std::get_if<detail::admission::account>(&said);
    used_ = answer != nullptr && question_;
    if (!used_)
      return on_end("it answered out of turn");
    close_question({});
    on_answer_(std::move(*answer));
  };
  used_ = false;
  line_.emplace(
      loop_, std::move(line), detail::admission::longest_answer,
      detail::join_session::handlers{on_message, [this](const auto& cause) { on_end(cause); }});
  line_->send(*question_);
}

// A member hangs up on a visitor that has been silent for a while.
void visitor::on_end(const std::string& cause) {
  line_.reset();
  if (question_ && used_)
    call();
  else if (question_)
    close_question(cause);
}

void visitor::close_question(std::string refusal) {
  question_.reset();
  patience_.stop();
  refusal_ = std::move(refusal);
}

} // namespace tutti::cli
