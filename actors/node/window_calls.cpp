// The calls that make windows and views of them from a node.

#include "actors/node/poller_assembly.hpp"
#include "actors/windows/handle_state.hpp"
#include "runtime/base/failure.hpp"

namespace tutti {

using namespace detail;

namespace {

template <class State, class... Args>
std::shared_ptr<State> make_handle_state(const node& owner, Args&&... args) {
  const auto& assembly = poller_assembly::of(owner);
  return std::make_shared<State>(
      assembly,
      window_parts{*assembly, assembly->actors(), assembly->endpoints(), assembly->windows()},
      std::forward<Args>(args)...);
}

} // namespace

result<window> window::allocate(const node& home, byte_count size) {
  if (size.value() == 0 || poller_assembly::of(home)->stopped())
    return expose_bytes(home, {});
  auto own = shareable_memory::allocate(size.value());
  if (!own)
    return failure(own.error().code(),
                   "allocate a window of " + std::to_string(size.value()) + " bytes",
                   own.error().cause());
  const std::span memory{own->base.get(), size.value()};
  return window{make_handle_state<window_handle_state>(home, memory, std::move(*own))};
}

result<window> window::expose_bytes(const node& home, std::span<std::byte> memory) {
  if (poller_assembly::of(home)->stopped())
    return failure(errc::stopped, "make a window", "the node has stopped");
  return window{make_handle_state<window_handle_state>(home, memory, shareable_memory{})};
}

remote_window::remote_window(const node& ours, window_key key)
    : held_(make_handle_state<remote_window_handle_state>(ours, key)), actor_(&held_->actor) {}

} // namespace tutti
