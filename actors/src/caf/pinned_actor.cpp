#include "pinned_actor.hpp"

#include "caf/logger_guard.hpp"

#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/settings.hpp>

namespace tutti::detail {

namespace {

constexpr std::size_t messages_per_resume = 16;

/// The CAF half of a pinned actor. It is its own execution unit, which passes it to the poller.
class caf_half final : public caf::event_based_actor, caf::execution_unit {
public:
  caf_half(caf::actor_config& config, pinned_actor* self, std::shared_ptr<engine> context)
      : event_based_actor(config), execution_unit(&home_system()), self_(self), name_(self->name()),
        engine_(std::move(context)) {}

  using event_based_actor::enqueue;

  void enqueue(caf::mailbox_element_ptr message, caf::execution_unit*) override {
    event_based_actor::enqueue(std::move(message), this);
  }

  const char* name() const override { return name_; }

  void on_exit() override {
    if (self_ != nullptr)
      std::exchange(self_, nullptr)->request_stop();
  }

  void terminate(caf::error reason) {
    if (std::exchange(self_, nullptr) != nullptr)
      cleanup(std::move(reason), home_system().dummy_execution_unit());
  }

protected:
  caf::behavior make_behavior() override {
    set_default_handler(caf::drop);
    set_error_handler([](caf::error&) {});
    return {[this](caf::get_atom) { return describe(); }};
  }

private:
  void exec_later(caf::resumable*) override {
    engine_->threads->submit({[](void* half) { static_cast<caf_half*>(half)->take_turn(); }, this});
  }

  // With the system's own context, or every actor that we answer would run on the poller too.
  void take_turn() {
    if (self_ != nullptr &&
        resume(home_system().dummy_execution_unit(), messages_per_resume) == resume_later)
      exec_later(this);
    else
      intrusive_ptr_release_impl();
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
  std::shared_ptr<engine> engine_;
};

} // namespace

pinned_actor::~pinned_actor() {
  quit();
}

// Hidden, so that waiting for all of a system's actors does not wait for the node's.
void pinned_actor::launch(caf::actor_system& system, std::shared_ptr<engine> context) {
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
