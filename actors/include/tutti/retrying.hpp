#pragma once

// Requests that outlast a failover, and take effect once.

#include <tutti/detail/actor_slot.hpp>

#include <chrono>
#include <map>
#include <optional>

namespace tutti {

namespace detail {
caf::strong_actor_ptr retrying_handle(caf::strong_actor_ptr target, std::chrono::nanoseconds limit);
} // namespace detail

/// A handle to the same receiver whose requests are sent again, for up to `limit`, when they fail
/// because the receiver, its process or the connection has ended. So the receiver may get a request
/// more than once, and after later ones.
template <class Handle>
Handle retrying(const Handle& receiver, std::chrono::nanoseconds limit) {
  return caf::actor_cast<Handle>(
      detail::retrying_handle(caf::actor_cast<caf::strong_actor_ptr>(receiver), limit));
}

/// A text that no other call returns. IDs sort by the time at which they were made.
std::string new_request_id();

/// The answers to the newest requests that an actor has applied, by their IDs. With it, a request
/// that is retried takes effect once. Store it in one write with the state that it protects.
template <class Answer>
struct applied_requests {
  /// Returns the answer that the request with that ID has had, or else that of `apply()`. Returns
  /// nothing, and applies nothing, if the request is so old that it may have been forgotten.
  template <class Apply>
  std::optional<Answer> once(const std::string& id, Apply&& apply) {
    if (const auto known = answers.find(id); known != answers.end())
      return known->second;
    if (!answers.empty() && answers.size() >= capacity && id < answers.begin()->first)
      return std::nullopt;
    Answer answer = std::forward<Apply>(apply)();
    answers.emplace(id, answer);
    if (answers.size() > capacity && answers.size() > 1)
      answers.erase(answers.begin());
    return answer;
  }

  /// A request is refused once so many newer ones have been applied. Never raise it for a store
  /// that has forgotten any.
  std::size_t capacity = 1024;

  /// The oldest first.
  std::map<std::string, Answer> answers;
};

} // namespace tutti
