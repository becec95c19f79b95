#pragma once

#include <tutti/detail/actor_slot.hpp>
#include <tutti/detail/request_base.hpp>

namespace tutti::detail {

class courier;

/// Ends a request, from any thread. Only the first call counts. The request fails if its node stops
/// first, or if all copies of the promise are dropped. An empty promise does nothing.
class promise {
public:
  struct state;

  promise() = default;
  explicit promise(std::shared_ptr<state> shared) : state_(std::move(shared)) {}

  void succeed(std::unique_ptr<holder> result = nullptr) const;
  /// For a request that was made with a slot.
  void succeed_with(caf::strong_actor_ptr found) const;
  void fail(errc code, std::string cause) const;

  /// False once the request has ended in any way.
  bool is_awaited() const;

private:
  std::shared_ptr<state> state_;
};

struct promised_request {
  request_base request;
  promise end;
};

enum class if_dropped : bool { cancel, run_on };

/// Errors name the request by `what`. It keeps the slot's handle alive.
promised_request make_promise(courier& owner, std::string what, deadline limit = {},
                              actor_slot into = {}, if_dropped then = if_dropped::cancel);

/// A slot for a class that wraps an actor.
template <class Wrapper>
actor_slot slot_for(actor_interface wanted) {
  return {std::move(wanted), std::make_unique<holder_of<Wrapper>>(Wrapper{}),
          [](holder& kept, caf::strong_actor_ptr&& found) {
            static_cast<holder_of<Wrapper>&>(kept).value = Wrapper{std::move(found)};
          }};
}

} // namespace tutti::detail
