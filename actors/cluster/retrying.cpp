// Handles whose requests are sent again when their receiver has ended.

#include "actors/caf/forwarding_actor.hpp"
#include "runtime/base/clock.hpp"
#include "runtime/base/os.hpp"

#include <tutti/remote.hpp>
#include <tutti/retrying.hpp>

#include <fmt/core.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

constexpr duration first_pause = 1ms;
constexpr duration longest_pause = 250ms;

/// Stands between one request and its requester. It gets the response, or a tick when it is time to
/// send again, and so one message at a time.
class retried_request final : public forwarding_actor {
public:
  retried_request(caf::actor_config& config, actor_ptr target, caf::mailbox_element* request,
                  time_point end)
      : forwarding_actor(config), target_(std::move(target)), requester_(request->sender),
        id_(request->mid), contents_(take_contents(*request)), end_(end) {}

  void send() { detail::enqueue(target_, ctrl(), id_, contents_); }

private:
  bool forward(caf::mailbox_element& element) override {
    if (!element.mid.is_response()) {
      // The receiver may take this actor for the requester, and send it something else.
      element.sender
          ? detail::enqueue(requester_, element.sender, element.mid, take_contents(element))
          : send();
      return true;
    }
    const auto& answer = std::as_const(element).content();
    const bool receiver_ended =
        holds_just<caf::error>(answer) && means_receiver_ended(answer.get_as<caf::error>(0));
    caf::actor_clock& time = home_system().clock();
    if (!receiver_ended || time.now() + pause_ > end_ || has_exited(*requester_->get())) {
      detail::enqueue(requester_, element.sender, element.mid, take_contents(element));
      signal_exit({});
      return true;
    }
    enqueue_after(std::exchange(pause_, std::min(2 * pause_, longest_pause)), ctrl(),
                  caf::make_message(caf::tick_atom_v));
    return true;
  }

  const actor_ptr target_;
  const actor_ptr requester_;
  const caf::message_id id_;
  const caf::message contents_;
  const time_point end_;
  duration pause_ = first_pause;
};

class retrying_sender final : public forwarding_actor {
public:
  retrying_sender(caf::actor_config& config, actor_ptr target, duration limit)
      : forwarding_actor(config), target_(std::move(target)), limit_(limit) {}

private:
  bool take(caf::mailbox_element_ptr element) override {
    if (!element->sender || !element->mid.is_request()) {
      detail::enqueue(target_, std::move(element));
      return true;
    }
    const time_point now = home_system().clock().now();
    const auto retried = make<retried_request>(home_system(), target_, element.get(),
                                               now + std::min(limit_, time_point::max() - now));
    static_cast<retried_request&>(*retried->get()).send();
    return true;
  }

  bool has_room() const override { return detail::has_room(target_->get()); }

  const actor_ptr target_;
  const duration limit_;
};

} // namespace

actor_ptr retrying_handle(actor_ptr target, duration limit) {
  if (!target)
    return nullptr;
  caf::actor_system& system = *target->home_system;
  return forwarding_actor::make<retrying_sender>(system, std::move(target), limit);
}

} // namespace tutti::detail

std::string tutti::new_request_id() {
  const auto now = std::chrono::nanoseconds{std::chrono::system_clock::now().time_since_epoch()};
  return fmt::format("{:016x}-{:016x}", now.count(), detail::random_number());
}
