#include "collectives/providers/catalogue.hpp"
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

/// Hands collectives to a library, which may run them in the network. The library is set up on the
/// session's thread. The ranks compare each request of that thread before they serve it, so all
/// give up at the same point if one fails or asks for something else.
class offload_provider final : public provider {
public:
  offload_provider(call_runner& runner, offload_opener open)
      : runner_(runner), open_(std::move(open)) {}

  std::size_t record_size() const override { return 0; }
  result<void> introduce(std::span<std::byte>) override { return {}; }
  result<bytes> create_group(byte_view) override { return bytes{}; }

  bool prepare(setup_services& setup) override;
  result<collective_set> join(byte_view) override;
  void leave() override;
  bool plan(const collective& call, call_route& route) override;

private:
  enum class phase : std::uint8_t { not_started, listening, comparing, gathering };

  result<void> start_session(setup_services& setup);
  bool compare(setup_services& setup);

  call_runner& runner_;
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
  const offload_params params{runner_.ranks().self, runner_.ranks().size, lane_count};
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
    stage_ = &runner_.add_stage<offload_stage>("tutti.stage.offload", session_);
  });
}

bool offload_provider::prepare(setup_services& setup) {
  const phase was = std::exchange(now_, phase::listening);
  if (was == phase::comparing)
    return compare(setup);
  if (was == phase::gathering)
    session_->answer(std::move(gathered_));
  const auto started = was == phase::not_started ? start_session(setup) : result<void>{};
  auto next = started ? session_->take_request()
                      : setup_request{.what = setup_request::kind::failed,
                                      .failure = started.error().message()};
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
  const auto failed = std::ranges::find(summaries_, summary_of({setup_request::kind::failed}));
  const auto differs = [ours = summary_of(request_)](auto each) { return each != ours; };
  const auto odd = failed != summaries_.end() ? failed : std::ranges::find_if(summaries_, differs);
  if (odd != summaries_.end()) {
    const auto who =
        runner_.node().peers().describe(runner_.ranks().members[odd - summaries_.begin()].id);
    request_ = {.what = setup_request::kind::failed,
                .failure = who + (odd == failed ? " could not" : " has set it up differently")};
  }
  if (request_.what != setup_request::kind::allgather)
    return true;
  gathered_.assign(request_.ours.size() * runner_.ranks().size, {});
  std::ranges::copy(request_.ours, gathered_.data() + request_.ours.size() * runner_.ranks().self);
  if (gathered_.empty()) {
    session_->answer({});
  } else {
    now_ = phase::gathering;
    setup.allgather(gathered_);
  }
  return false;
}

result<collective_set> offload_provider::join(byte_view) {
  if (request_.what != setup_request::kind::ready)
    return failure(errc::system_error, "start the library", request_.failure);
  stage_->open();
  return request_.serves;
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
}

bool offload_provider::plan(const collective& call, call_route& route) {
  const config& values = runner_.node().values();
  const problem& task = call.shape.task;
  const bool reduces =
      task.kind == collective_kind::reduce || task.kind == collective_kind::allreduce;
  const bool equalises = task.kind == collective_kind::allreduce && call.how.order_matters();
  if ((reduces && (!can_offload(call.how) || must_reproduce(values, call))) ||
      (equalises && !request_.serves[index_of(collective_kind::broadcast)]))
    return false;
  route.fragment_size = values.bank_size.value() / task.element_size * task.element_size;
  route.steps.push_back({.stage = stage_, .task = task});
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
