#include "collectives/providers/host_provider.hpp"
#include "collectives/providers/offload/stage.hpp"
#include "runtime/plugins/plugin.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

namespace tutti::detail {

namespace {

using setup_request = offload_session::setup_request;

/// Whether a library gives the bits that Tutti's reducers promise.
bool can_offload(const reduction& how) {
  using enum reducer_kind;
  const auto reducer = static_cast<reducer_kind>(how.reducer_code());
  const auto type = how.type_code();
  if (how.is_users())
    return false;
  if (type == type_code_of<float>() || type == type_code_of<double>())
    return reducer == sum || reducer == product;
  return type <= type_code_of<std::uint64_t>() || type == type_code_of<bool>() ||
         type == type_code_of<std::byte>();
}

/// Sums up a request in one word, which the ranks compare.
std::uint64_t summary_of(const setup_request& next) {
  return std::uint64_t{static_cast<std::uint8_t>(next.what)} << 56 | next.ours.size() |
         next.serves.to_ullong();
}

/// Undoes `summary_of`, but for the bytes of an allgather.
setup_request request_of(std::uint64_t summary) {
  const auto rest = summary & ((std::uint64_t{1} << 56) - 1);
  setup_request made{static_cast<setup_request::kind>(summary >> 56)};
  made.what == setup_request::kind::allgather ? made.ours.resize(rest) : void(made.serves = rest);
  return made;
}

/// Hands the step between the hosts to a library, which may run it in the network. Only each host's
/// leader loads it, and sets it up on the session's thread. All ranks compare each request of those
/// threads before it is served, so all give up at the same point if one fails or asks for something
/// else.
class offload_provider final : public host_provider {
public:
  offload_provider(call_runner& runner, offload_opener open)
      : host_provider(runner, {runner.node(), runner.ranks()},
                      {"tutti.stage.offload_up", "tutti.stage.offload_down"}),
        open_(std::move(open)) {}

  bool prepare(setup_services& setup) override;
  result<collective_set> join(byte_view descriptor) override;
  void leave() override;
  bool plan(const call_arguments& call, call_route& route) override;
  void report(state_report& out) const override {
    host_provider::report(out);
    out["offload_layers"] = request_.layers;
  }

private:
  enum class phase : std::uint8_t { not_started, listening, comparing, gathering };

  result<void> start_session(setup_services& setup);
  std::optional<setup_request> next_request(setup_services& setup, phase was);
  bool compare(setup_services& setup);

  offload_opener open_;
  std::shared_ptr<offload_session> session_;
  std::shared_ptr<watch> wake_fd_;
  offload_stage* stage_ = nullptr;
  phase now_ = phase::not_started;
  setup_request request_{};
  std::vector<std::uint64_t> summaries_;
  bytes gathered_;
};

result<void> offload_provider::start_session(setup_services& setup) {
  unique_fd wake_fd{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  if (!wake_fd)
    return os_failure("make an eventfd");
  const offload_params params{hosts_.of[self()], hosts_.count(), lane_count};
  session_ = std::make_shared<offload_session>(params, runner_.node().values(), wake_fd.get());
  wake_fd_ = std::make_shared<watch>(runner_.node().loop(), std::move(wake_fd),
                                     [this, &setup](std::uint32_t) {
                                       eventfd_t count = 0;
                                       ::eventfd_read(wake_fd_->fd(), &count);
                                       setup.prepare_again();
                                     });
  wake_fd_->await(EPOLLIN);
  // The stage is added at once, so that it closes the session if the collectives are abandoned.
  return offload_session::launch(session_, std::move(open_)).map([&] {
    stage_ = &runner_.add_stage<offload_stage>("tutti.stage.offload", session_, leaders());
  });
}

std::optional<setup_request> offload_provider::next_request(setup_services& setup, phase was) {
  if (was == phase::gathering) {
    bytes of_leaders;
    for (const auto size = request_.ours.size(); const auto& ranks : hosts_.ranks)
      std::copy_n(gathered_.data() + size * ranks.front(), size, std::back_inserter(of_leaders));
    session_->answer(std::move(of_leaders));
  }
  const auto started = was == phase::not_started ? start_session(setup) : result<void>{};
  return started ? session_->take_request()
                 : setup_request{.what = setup_request::kind::failed,
                                 .failure = started.error().message()};
}

bool offload_provider::prepare(setup_services& setup) {
  const phase was = std::exchange(now_, phase::listening);
  if (was == phase::comparing)
    return compare(setup);
  auto next = hosts_.leads(self()) ? next_request(setup, was) : setup_request{};
  if (!next)
    return false;
  request_ = std::move(*next);
  summaries_.assign(runner_.ranks().size, summary_of(request_));
  now_ = phase::comparing;
  setup.allgather(std::as_writable_bytes(std::span{summaries_}));
  return false;
}

bool offload_provider::compare(setup_services& setup) {
  if (request_.what == setup_request::kind::failed)
    return true;
  // The other ranks ask for nothing, and go along with the first leader.
  if (!hosts_.leads(self()))
    request_ = request_of(summaries_.front());
  const auto summary_at = [this](const std::vector<int>& host) { return summaries_[host.front()]; };
  const auto failed =
      std::ranges::find(hosts_.ranks, summary_of({setup_request::kind::failed}), summary_at);
  const auto differs = [ours = summary_of(request_)](auto each) { return each != ours; };
  const auto odd = failed != hosts_.ranks.end()
                       ? failed
                       : std::ranges::find_if(hosts_.ranks, differs, summary_at);
  if (odd != hosts_.ranks.end()) {
    const auto who = runner_.node().peers().describe(runner_.ranks().members[odd->front()].id);
    request_ = {.what = setup_request::kind::failed,
                .failure = who + (odd == failed ? " could not" : " has set it up differently")};
  }
  if (request_.what != setup_request::kind::allgather)
    return true;
  gathered_.assign(request_.ours.size() * runner_.ranks().size, {});
  std::ranges::copy(request_.ours, gathered_.data() + request_.ours.size() * runner_.ranks().self);
  now_ = phase::gathering;
  if (gathered_.empty())
    return prepare(setup);
  setup.allgather(gathered_);
  return false;
}

result<collective_set> offload_provider::join(byte_view descriptor) {
  if (request_.what != setup_request::kind::ready)
    return failure(errc::system_error, "start the library", request_.failure);
  if (stage_ != nullptr)
    stage_->open();
  return host_provider::join(descriptor).map([this](auto) { return request_.serves; });
}

void offload_provider::leave() {
  if (stage_ != nullptr) {
    stage_->close();
    runner_.remove_stage(*std::exchange(stage_, nullptr));
  }
  session_.reset();
  if (wake_fd_) {
    wake_fd_->await(0);
    runner_.node().loop().dispose(std::exchange(wake_fd_, {}));
  }
  request_.layers.clear();
  host_provider::leave();
}

bool offload_provider::plan(const call_arguments& call, call_route& route) {
  const config& values = runner_.node().values();
  const problem& task = call.shape.task;
  const bool reduces =
      task.kind == collective_kind::reduce || task.kind == collective_kind::allreduce;
  const bool equalises = task.kind == collective_kind::allreduce && call.how.order_matters();
  if ((reduces && (!can_offload(call.how) || must_reproduce(values, call))) ||
      (equalises && !request_.serves[index_of(collective_kind::broadcast)]))
    return false;
  route.fragment_size = fragment_size(task, 1);
  if (route.fragment_size == 0)
    return false;
  route_through_leaders(call, route, [&](const problem& step, area from, area to) {
    route.steps.push_back({stage_, step, from, to});
  });
  return true;
}

} // namespace

std::unique_ptr<provider> offload_through(call_runner& runner, offload_opener open) {
  return std::make_unique<offload_provider>(runner, std::move(open));
}

std::unique_ptr<provider> make_offload_provider(call_runner& runner, const host_map& where) {
  const config& values = runner.node().values();
  if (!values.offload || where.count() == 1)
    return nullptr;
  return offload_through(runner, [values](offload_params params, offload_exchange& exchange) {
    return load_plugin<offload_plugin>("ucc", values)
        .map_error([](const error& why) { return why.message(); })
        .and_then([&](const offload_plugin* ucc) { return ucc->open(params, exchange); });
  });
}

} // namespace tutti::detail
