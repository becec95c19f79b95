// Where the public interface meets CAF: `prepare`, and `then` in the context of an actor.

#include "actors/caf/codec.hpp"
#include "actors/caf/host_system.hpp"
#include "actors/caf/node_id_hook.hpp"
#include "actors/caf/scheduler.hpp"
#include "actors/core/operation.hpp"
#include "runtime/base/os.hpp"

#include <tutti/node.hpp>

#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/scheduled_actor.hpp>

namespace tutti {

void prepare(caf::actor_system_config& config) {
  detail::register_types(config);
  config.add_thread_hook<detail::node_id_hook>(
      [] { return detail::origin{detail::random_number()}; });
  detail::stop_nodes_with_system(config);
  detail::install_scheduler(config);
}

namespace detail {

namespace {

/// Sends the response from a callback: if the actor has died, this holds the last reference to its
/// continuation, whose destructor is users' code.
struct responder final : continuation {
  explicit responder(std::function<void()> send) : respond(std::move(send)) {}
  void resume(request_base&&) noexcept override { respond(); }
  bool tells_an_actor() const override { return true; }
  std::function<void()> respond;
};

/// Makes `self` expect a response, which runs `next` with `ended` in its context. It must be
/// `self` that calls. Any thread may call what is returned, once, to send that response.
std::function<void()> expect_response(caf::scheduled_actor& self,
                                      std::unique_ptr<continuation> next, request_base ended) {
  // The response is only an atom and the result waits here, so its type need not be known to CAF.
  struct pending_result {
    std::unique_ptr<continuation> next;
    request_base ended;
  };
  const auto waiting =
      std::make_shared<pending_result>(pending_result{std::move(next), std::move(ended)});
  const auto id = self.new_request_id(caf::message_priority::normal).response_id();
  self.add_multiplexed_response_handler(id, caf::behavior{[waiting](caf::ok_atom) {
                                          waiting->next->resume(std::move(waiting->ended));
                                        }});
  // This shares the result: if the actor dies first, the request must still not be dropped.
  return [target = caf::strong_actor_ptr{self.ctrl()}, id, waiting] {
    enqueue(target, nullptr, id, caf::make_message(caf::ok_atom_v));
  };
}

} // namespace

void request_base::then(caf::scheduled_actor* self, std::unique_ptr<continuation> next) && {
  if (has_state())
    intrusive_ptr_add_ref(static_cast<operation*>(state()));
  request_base copy;
  copy.word_ = word_;
  auto respond = expect_response(*self, std::move(next), std::move(copy));
  std::move(*this).then(std::make_unique<responder>(std::move(respond)));
}

} // namespace detail

} // namespace tutti
