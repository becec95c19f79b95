#include "actors/caf/service_actor.hpp"

#include "actors/caf/forwarding_actor.hpp"
#include "actors/caf/logger_guard.hpp"

#include <tutti/detail/membership_type.hpp>

#include <caf/event_based_actor.hpp>

#include <map>
#include <mutex>

namespace tutti::detail {

/// A function cannot be a message, so it waits here and its number is sent.
struct service_actor::tasks {
  std::function<void()> take(std::uint64_t number) {
    const std::lock_guard lock{mutex};
    auto found = by_number.extract(number);
    return found ? std::move(found.mapped()) : nullptr;
  }

  std::mutex mutex;
  std::map<std::uint64_t, std::function<void()>> by_number;
  std::uint64_t last_number = 0;
  bool closed = false;
};

class service_actor::actor final : public caf::event_based_actor {
public:
  actor(caf::actor_config& config, service* logic, std::shared_ptr<tasks> waiting)
      : event_based_actor(config), logic_(logic), tasks_(std::move(waiting)) {}

  const char* name() const override { return "tutti.service"; }

  void on_exit() override {
    std::unique_lock lock{tasks_->mutex};
    tasks_->closed = true;
    const auto dropped = std::exchange(tasks_->by_number, {});
    lock.unlock();
    logic_.reset();
  }

protected:
  caf::behavior make_behavior() override {
    logic_->on_start(*this);
    const auto on_exit_message = [this](caf::exit_msg& exit) {
      if (!logic_->survives(exit))
        quit(exit.reason);
    };
#if !TUTTI_CAF_1
    set_error_handler([](caf::error&) {});
    set_exit_handler(on_exit_message);
#endif
    return {[this](const std::string& bytes) { logic_->on_bytes(current_sender(), bytes); },
            [this](const membership_change& change) { logic_->on_change(change); },
            [this](std::uint64_t number) {
              if (const auto task = tasks_->take(number))
                task();
            },
            [](const caf::error&) {}, on_exit_message};
  }

private:
  std::unique_ptr<service> logic_;
  std::shared_ptr<tasks> tasks_;
};

service_actor::service_actor(caf::actor_system& system, std::unique_ptr<service> logic)
    : tasks_(std::make_shared<tasks>()) {
  const logger_guard guard;
  handle_ = caf::actor_cast<actor_ptr>(
      system.spawn<actor, caf::hidden + caf::lazy_init>(logic.release(), tasks_));
}

void service_actor::start() const {
  run([] {});
}

void service_actor::run(std::function<void()> task, duration delay) const {
  std::unique_lock lock{tasks_->mutex};
  if (tasks_->closed)
    return;
  const std::uint64_t number = ++tasks_->last_number;
  tasks_->by_number.emplace(number, std::move(task));
  lock.unlock();
  if (delay == duration::zero())
    enqueue(handle_, nullptr, caf::make_message_id(), caf::make_message(number));
  else
    enqueue_after(delay, handle_, caf::make_message(number));
}

caf::mailbox_element_ptr make_question(caf::scheduled_actor& self,
                                       const std::function<void()>& then) {
  const auto id = self.new_request_id(caf::message_priority::normal);
  self.add_multiplexed_response_handler(
      id.response_id(),
      caf::behavior{[then](caf::ok_atom) { then(); }, [then](caf::error&) { then(); }});
  return make_element(self.ctrl(), id, caf::make_message(caf::ok_atom_v));
}

namespace {

/// Gives access to protected members of any actor.
struct open_responses : caf::scheduled_actor {
  static bool of(caf::scheduled_actor& actor) {
    return !(actor.*&open_responses::multiplexed_responses_).empty();
  }
};

struct patient_exit {
  static constexpr duration pause = std::chrono::milliseconds{2};

  void operator()(caf::scheduled_actor* self, caf::exit_msg& exit) {
    if (exit.source || exit.reason != caf::exit_reason::user_shutdown ||
        !open_responses::of(*self) || --pauses_left < 0)
      return caf::scheduled_actor::default_exit_handler(self, exit);
    enqueue_after(pause, self->ctrl(), caf::make_message(exit));
  }

  int pauses_left = 1000;
};

} // namespace

void start_as_entity(const actor_ptr& actor) {
  auto* const scheduled = dynamic_cast<caf::scheduled_actor*>(actor->get());
  if (scheduled == nullptr)
    return;
  scheduled->setf(responds_anonymously_flag);
  // CAF 1 prefers a handler in the behaviour, but that is the user's to write.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
  scheduled->set_exit_handler(caf::scheduled_actor::exit_handler{patient_exit{}});
#pragma GCC diagnostic pop
  enqueue(actor, nullptr, unasked_response(), caf::make_message(caf::ok_atom_v));
}

void ask_to_exit(const actor_ptr& actor) {
  enqueue(actor, nullptr, caf::make_message_id(),
          caf::make_message(caf::exit_msg{{}, caf::exit_reason::user_shutdown}));
}

void kill_actor(const actor_ptr& actor) {
  enqueue(actor, nullptr, caf::make_message_id(caf::message_priority::high),
          caf::make_message(caf::exit_msg{{}, caf::exit_reason::kill}));
}

} // namespace tutti::detail
