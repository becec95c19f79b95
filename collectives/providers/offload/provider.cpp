#include "collectives/providers/catalogue.hpp"
#include "collectives/providers/offload/stage.hpp"
#include "runtime/plugins/plugin.hpp"

#include <fmt/core.h>

#include <sys/epoll.h>
#include <sys/eventfd.h>

namespace tutti::detail {

namespace {

using wish = offload_session::wish;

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

/// A wish in one word, for the other ranks.
std::uint64_t heading_of(const wish& next) {
  return std::uint64_t{static_cast<std::uint8_t>(next.what)} << 56 | next.ours.size() |
         next.serves.to_ullong();
}

/// Hands collectives to a library, which may run them in the network. Its set-up runs on the
/// session's thread. Before each wish of that thread is granted the ranks compare theirs, so all
/// give up at the same point when one fails or strays.
class offload_provider final : public provider {
public:
  offload_provider(communicator_actor& home, offload_opener open)
      : home_(home), open_(std::move(open)) {}

  std::size_t card_size() const override { return 0; }
  result<void> introduce(std::span<std::byte>) override { return {}; }
  result<bytes> create_group(byte_view) override { return bytes{}; }

  bool prepare(provider_life& life) override;
  result<collective_set> join(byte_view) override;
  void leave() override;
  bool plan(const collective& call, route& way) override;

private:
  enum class phase : std::uint8_t { unborn, listening, comparing, gathering };

  result<void> start_session();
  bool compare(provider_life& life);

  communicator_actor& home_;
  offload_opener open_;
  std::shared_ptr<offload_session> session_;
  std::shared_ptr<watch> bell_;
  offload_stage* stage_ = nullptr;
  phase now_ = phase::unborn;
  wish wish_{};
  std::vector<std::uint64_t> headings_;
  bytes gathered_;
};

result<void> offload_provider::start_session() {
  unique_fd bell{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  if (!bell)
    return os_failure("make an eventfd");
  const offload_seat seat{home_.ranks().self, home_.ranks().size, lane_count};
  session_ = std::make_shared<offload_session>(seat, home_.node().values(), bell.get());
  bell_ = std::make_shared<watch>(home_.node().loop(), std::move(bell), [this](std::uint32_t) {
    eventfd_t rings = 0;
    ::eventfd_read(bell_->fd(), &rings);
    home_.post<communicator_actor::provider_due>();
  });
  bell_->await(EPOLLIN);
  // From now on, so that it closes the session if the collectives are abandoned.
  return offload_session::launch(session_, std::move(open_)).map([&] {
    stage_ = &home_.add_stage<offload_stage>("tutti.stage.offload", session_);
  });
}

bool offload_provider::prepare(provider_life& life) {
  const phase was = std::exchange(now_, phase::listening);
  if (was == phase::comparing)
    return compare(life);
  if (was == phase::gathering)
    session_->answer(std::move(gathered_));
  const auto started = was == phase::unborn ? start_session() : result<void>{};
  auto next = started ? session_->take_wish()
                      : wish{.what = wish::kind::failed, .failure = started.error().message()};
  if (!next)
    return false;
  wish_ = std::move(*next);
  headings_.assign(home_.ranks().size, heading_of(wish_));
  now_ = phase::comparing;
  life.allgather(std::as_writable_bytes(std::span{headings_}));
  return false;
}

bool offload_provider::compare(provider_life& life) {
  if (wish_.what == wish::kind::failed)
    return true;
  const auto failed = std::ranges::find(headings_, heading_of({wish::kind::failed}));
  const auto odd = failed != headings_.end()
                       ? failed
                       : std::ranges::find_if(headings_, [ours = heading_of(wish_)](auto each) {
                           return each != ours;
                         });
  if (odd != headings_.end()) {
    const auto who =
        home_.node().peers().describe(home_.ranks().members[odd - headings_.begin()].place);
    wish_ = {.what = wish::kind::failed,
             .failure = who + (odd == failed ? " could not" : " has set it up differently")};
  }
  if (wish_.what != wish::kind::allgather)
    return true;
  gathered_.assign(wish_.ours.size() * home_.ranks().size, {});
  std::ranges::copy(wish_.ours, gathered_.data() + wish_.ours.size() * home_.ranks().self);
  if (gathered_.empty()) {
    session_->answer({});
  } else {
    now_ = phase::gathering;
    life.allgather(gathered_);
  }
  return false;
}

result<collective_set> offload_provider::join(byte_view) {
  if (wish_.what != wish::kind::ready)
    return failure(errc::system_error, "start the library", wish_.failure);
  stage_->open();
  return wish_.serves;
}

void offload_provider::leave() {
  if (stage_ != nullptr) {
    stage_->close();
    home_.remove_stage(*std::exchange(stage_, nullptr));
  }
  session_.reset();
  if (bell_) {
    bell_->await(0);
    home_.node().loop().dispose(std::exchange(bell_, {}));
  }
}

bool offload_provider::plan(const collective& call, route& way) {
  const config& values = home_.node().values();
  const problem& task = call.shape.task;
  const bool reduces =
      task.kind == collective_kind::reduce || task.kind == collective_kind::allreduce;
  const bool evens_out = task.kind == collective_kind::allreduce && call.how.order_matters();
  if ((reduces && (!can_offload(call.how) || must_reproduce(values, call))) ||
      (evens_out && !wish_.serves[index_of(collective_kind::broadcast)]))
    return false;
  way.fragment_size = values.bank_size.value() / task.element_size * task.element_size;
  way.legs.push_back({.stop = stage_, .task = task});
  return true;
}

} // namespace

std::unique_ptr<provider> offload_through(communicator_actor& home, offload_opener open) {
  return std::make_unique<offload_provider>(home, std::move(open));
}

std::unique_ptr<provider> make_offload_provider(communicator_actor& home, const hosts& where) {
  const config& values = home.node().values();
  if (!values.offload || where.count() == 1)
    return nullptr;
  return offload_through(home, [values](offload_seat seat, offload_exchange& exchange) {
    return load_plugin<offload_plugin>("ucc", values)
        .map_error([](const error& why) { return why.message(); })
        .and_then([&](const offload_plugin* ucc) { return ucc->open(seat, exchange); });
  });
}

} // namespace tutti::detail
