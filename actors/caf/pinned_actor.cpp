#include "actors/core/pinned_actor.hpp"

#include "actors/caf/executor.hpp"
#include "actors/caf/logger_guard.hpp"

#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/settings.hpp>

namespace tutti::detail {

namespace {

/// The CAF half of a pinned actor. It is its own executor, which passes it to the poller.
class caf_half final : public caf::event_based_actor, executor {
public:
  caf_half(caf::actor_config& config, pinned_actor* self, std::shared_ptr<progress_engine> context)
      : event_based_actor(config), executor(home_system()), self_(self), name_(self->name()),
        engine_(std::move(context)) {}

  using event_based_actor::enqueue;

  enqueue_result enqueue(caf::mailbox_element_ptr message, caf_context*) override {
    return event_based_actor::enqueue(std::move(message), this);
  }

  const char* name() const override { return name_; }

  void on_exit() override {
    if (self_ != nullptr)
      std::exchange(self_, nullptr)->request_stop();
  }

  void terminate(caf::error reason) {
    if (std::exchange(self_, nullptr) != nullptr)
      cleanup(std::move(reason), nullptr);
  }

protected:
  caf::behavior make_behavior() override {
    const auto report = [this](caf::get_atom) { return describe(); };
#if TUTTI_CAF_1
    return {report, [](const caf::error&){},
            [this](const caf::exit_msg& order) {
              if (order.reason)
                quit(order.reason);
            },
            [](const caf::message&) { return caf::make_error(caf::sec::unexpected_message); }};
#else
    set_default_handler(caf::drop);
    set_error_handler([](caf::error&) {});
    return {report};
#endif
  }

private:
  void run_later(caf::resumable*) override {
    engine_->threads->submit({[](void* half) { static_cast<caf_half*>(half)->run_now(); }, this});
  }

  void run_now() {
    if (self_ != nullptr && run_batch(this))
      run_later(this);
    else
      release(this);
  }

  caf::settings describe() const {
    caf::settings answer;
    for (const auto& [key, value] : self_->state()) {
      const auto* number = std::get_if<std::uint64_t>(&value);
      answer[key] = number != nullptr ? caf::config_value{static_cast<std::int64_t>(*number)}
                                      : caf::config_value{std::get<std::string>(value)};
    }
    return answer;
  }

  /// Null once the CAF actor has ended.
  pinned_actor* self_;
  const char* name_;
  std::shared_ptr<progress_engine> engine_;
};

} // namespace

caf::actor unwrap(const actor_handle& handle) {
  return handle ? *handle : caf::actor{};
}

pinned_actor::~pinned_actor() {
  quit();
}

// The actor is hidden, so that waiting for all of a system's actors does not wait for it.
void pinned_actor::launch(caf::actor_system& system, std::shared_ptr<progress_engine> context) {
  const logger_guard guard;
  handle_ = std::make_shared<caf::actor>(
      system.spawn<caf_half, caf::hidden + caf::lazy_init>(this, std::move(context)));
}

void pinned_actor::quit(const fault* why) {
  const auto handle = std::exchange(handle_, nullptr);
  if (!handle)
    return;
  auto* half = static_cast<caf_half*>(caf::actor_cast<caf::abstract_actor*>(*handle));
  half->terminate(why != nullptr ? caf::make_error(caf::sec::runtime_error, why->cause)
                                 : caf::error{});
}

state_report pinned_actor::state() const {
  state_report out{{"actor", name_}, {"mailbox_handled", handled()}, {"mailbox_queued", queued()}};
  report(out);
  return out;
}

} // namespace tutti::detail
