#include "actors/messaging/active/active_dispatcher.hpp"

#include "runtime/progress/driver.hpp"

namespace tutti::detail {

void active_dispatcher::set(handler_id id, shared_handler handler) {
  if (auto old = handlers_.extract(id)) {
    filling_.replaced.push_back(std::move(old.mapped()));
    loop_.call_later(*this);
  }
  if (handler)
    handlers_.emplace(id, std::move(handler));
}

void active_dispatcher::clear() {
  while (!handlers_.empty())
    set(handlers_.begin()->first, nullptr);
}

bool active_dispatcher::dispatch(process_id source, handler_id id, byte_view payload) {
  const auto found = handlers_.find(id);
  if (found == handlers_.end())
    return false;
  // A handler may look at its payload as objects of any ordinary type.
  constexpr std::size_t alignment = alignof(std::max_align_t);
  auto& bytes = filling_.payloads;
  bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
  filling_.calls.push_back({found->second, source, bytes.size(), payload.size()});
  bytes.insert(bytes.end(), payload.begin(), payload.end());
  loop_.call_later(*this);
  backlog_.add(payload.size());
  return true;
}

void active_dispatcher::call() noexcept {
  std::swap(filling_, running_);
  handled_ += running_.calls.size();
  const user_code scope{"an active handler"};
  for (const invocation& each : running_.calls)
    (*each.handler)(rank_of(each.source),
                    byte_view{running_.payloads}.subspan(each.offset, each.size));
  running_.calls.clear();
  running_.payloads.clear();
  running_.replaced.clear();
}

} // namespace tutti::detail
