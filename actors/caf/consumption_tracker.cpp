#include "actors/caf/consumption_tracker.hpp"

#include "actors/caf/flow_watch.hpp"
#include "actors/caf/forwarding_actor.hpp"

#include <tutti/detail/pooled.hpp>

namespace tutti::detail {

using namespace std::chrono_literals;

consumption_tracker::consumption_tracker(poller& loop)
    : loop_(loop), poll_timer_([this] { loop_.call_later(*this); }) {}

void consumption_tracker::clear() {
  poll_timer_.stop();
  unlink();
  std::exchange(kept_, {}).clear();
}

#if TUTTI_CAF_1

namespace {

constexpr duration shortest_pause = 100us;
constexpr duration longest_pause = 50ms;
constexpr duration pause_per_message = 100ns;

} // namespace

void consumption_tracker::deliver(const actor_ptr& to, actor_ptr sender, caf::message_id id,
                                  std::vector<actor_ptr>, caf::message contents, credit_token token,
                                  std::optional<std::string_view> key) {
  watch_incoming(sender, to, contents);
  if (token) {
    kept_.push_back({contents, std::move(token)});
    if (std::exchange(pause_, shortest_pause) != shortest_pause)
      loop_.start(poll_timer_, pause_ + kept_.size() * pause_per_message);
  }
  enqueue(to, key, make_element(std::move(sender), id, std::move(contents)));
}

void consumption_tracker::call() noexcept {
  const auto consumed =
      std::erase_if(kept_, [](const kept& each) { return each.contents.cptr()->unique(); });
  if (kept_.empty())
    pause_ = {};
  else
    pause_ = consumed != 0 ? shortest_pause : std::min(2 * pause_, longest_pause);
  if (!kept_.empty())
    loop_.start(poll_timer_, pause_ + kept_.size() * pause_per_message);
}

#else

namespace {

class watched_element final : public caf::mailbox_element, public pooled {
public:
  watched_element(actor_ptr from, caf::message_id id, std::vector<actor_ptr> next,
                  caf::message contents, credit_token token)
      : mailbox_element(std::move(from), id, std::move(next)), token_(std::move(token)),
        contents_(std::move(contents)) {}

  caf::type_erased_tuple& content() override { return contents_; }
  const caf::type_erased_tuple& content() const override { return contents_; }
  caf::message move_content_to_message() override { return std::move(contents_); }
  caf::message copy_content_to_message() const override { return contents_; }

private:
  credit_token token_;
  caf::message contents_;
};

} // namespace

void consumption_tracker::deliver(const actor_ptr& to, actor_ptr sender, caf::message_id id,
                                  std::vector<actor_ptr> stages, caf::message contents,
                                  credit_token token, std::optional<std::string_view> key) {
  enqueue(to, key,
          caf::mailbox_element_ptr{new watched_element{std::move(sender), id, std::move(stages),
                                                       std::move(contents), std::move(token)}});
}

void consumption_tracker::call() noexcept {}

#endif

} // namespace tutti::detail
