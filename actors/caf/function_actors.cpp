#include "actors/caf/function_actors.hpp"

namespace tutti::detail {

namespace {

class calling_on_message final : public forwarding_actor {
public:
  calling_on_message(caf::actor_config& config, std::function<void()> task)
      : forwarding_actor(config), task_(std::move(task)) {}

private:
  bool forward(caf::mailbox_element&) override {
    task_();
    return true;
  }

  std::function<void()> task_;
};

class calling_on_release final : public forwarding_actor {
public:
  calling_on_release(caf::actor_config& config, std::function<void()> task)
      : forwarding_actor(config), task_(std::move(task)) {}
  ~calling_on_release() override { task_(); }

private:
  std::function<void()> task_;
};

} // namespace

void run_after(caf::actor_system& system, duration delay, std::function<void()> task) {
  enqueue_after(delay, forwarding_actor::make<calling_on_message>(system, std::move(task)),
                caf::make_message(caf::tick_atom_v));
}

actor_ptr call_when_released(caf::actor_system& system, std::function<void()> task) {
  return forwarding_actor::make<calling_on_release>(system, std::move(task));
}

} // namespace tutti::detail
