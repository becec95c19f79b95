#include "actors/core/engine.hpp"

namespace tutti::detail {

result<std::shared_ptr<engine>> engine::make(const clock& time, idle_policy idle) {}

} // namespace tutti::detail
