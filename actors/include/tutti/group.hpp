#pragma once

#include <tutti/detail/caf_version.hpp>
#include <tutti/detail/promise.hpp>
#include <tutti/request.hpp>

#include <caf/actor.hpp>
#include <caf/actor_cast.hpp>
#include <caf/actor_system.hpp>
#include <caf/event_based_actor.hpp>
#include <caf/expected.hpp>

#include <memory>
#include <string_view>
#include <vector>

namespace tutti {

namespace detail {

class group_view;

/// The part of a group that does not depend on its members' type.
struct group_base {
  std::vector<caf::strong_actor_ptr> members() const;
  caf::strong_actor_ptr next() const;
  caf::strong_actor_ptr for_key(std::string_view key) const;
  request_base when_changed(const std::vector<caf::strong_actor_ptr>& known, deadline limit) const;
  promised_request begin_asking() const;
  caf::actor_system& system() const;

  /// It shares the ownership of the node's parts.
  std::shared_ptr<courier> owner;
  std::shared_ptr<group_view> view;
};

template <class Self, class Handle, class... Ts>
void send_as(Self& self, const Handle& to, Ts&&... contents) {
#if TUTTI_CAF_1
  self->mail(std::forward<Ts>(contents)...).send(to);
#else
  self->send(to, std::forward<Ts>(contents)...);
#endif
}

template <class Handle, class... Ts>
auto request_as(caf::event_based_actor* self, const Handle& to, caf::timespan timeout,
                const Ts&... contents) {
#if TUTTI_CAF_1
  return self->mail(contents...).request(to, timeout);
#else
  return self->request(to, timeout, contents...);
#endif
}

} // namespace detail

/// What one member has said to `group::ask_all`.
template <class Handle, class Answer>
struct member_answer {
  Handle member;                ///< Who was asked.
  caf::expected<Answer> answer; ///< Its answer, or why there is none.
};

/// The actors of all ranks that have joined under one name, kept up to date as they come and go.
/// It is a handle, and any thread or actor may use it. Made by `node::open_group`.
template <class Handle>
class group {
public:
  /// The current members, ordered by rank.
  std::vector<Handle> members() const {
    std::vector<Handle> all;
    for (auto& each : base_.members())
      all.push_back(caf::actor_cast<Handle>(std::move(each)));
    return all;
  }

  /// Each member in turn. Null if there is none.
  Handle next() const { return caf::actor_cast<Handle>(base_.next()); }

  /// The member that owns `key`, the same on every rank. When a member comes or goes, only the keys
  /// that it owns get another owner. Null if there is none.
  Handle for_key(std::string_view key) const { return caf::actor_cast<Handle>(base_.for_key(key)); }

  /// Has the actor `self` send a message to each member. Returns how many there were.
  template <class Self, class... Ts>
  std::size_t send_all(Self&& self, const Ts&... contents) const {
    const auto all = members();
    for (const Handle& each : all)
      detail::send_as(self, each, contents...);
    return all.size();
  }

  /// Sends a request to each member. Yields an answer or an error for each, ordered by rank.
  template <class Answer = void, class... Ts>
  request<std::vector<member_answer<Handle, Answer>>> ask_all(caf::timespan timeout,
                                                              Ts... question) const;

  /// Ends as soon as the members are not those `known`, which should come from `members()`.
  request<void> when_changed(const std::vector<Handle>& known, deadline limit = {}) const {
    std::vector<caf::strong_actor_ptr> untyped;
    for (const Handle& each : known)
      untyped.push_back(caf::actor_cast<caf::strong_actor_ptr>(each));
    return request<void>{base_.when_changed(untyped, limit)};
  }

private:
  friend class node;

  explicit group(detail::group_base base) : base_(std::move(base)) {}

  detail::group_base base_;
};

template <class Handle>
template <class Answer, class... Ts>
request<std::vector<member_answer<Handle, Answer>>> group<Handle>::ask_all(caf::timespan timeout,
                                                                           Ts... question) const {
  using answers = std::vector<member_answer<Handle, Answer>>;
  struct gathering {
    void count_one() {
      if (--missing == 0)
        end.succeed(std::make_unique<detail::holder_of<answers>>(std::move(all)));
    }
    detail::promise end;
    answers all;
    /// One more than the open requests, until all are sent.
    std::size_t missing = 1;
  };
  auto promised = base_.begin_asking();
  const auto state = std::make_shared<gathering>(gathering{std::move(promised.end), {}});
  for (Handle& each : members())
    state->all.push_back({std::move(each), caf::make_error(caf::sec::request_timeout)});
  base_.system().template spawn<caf::hidden>([=](caf::event_based_actor* self) {
    for (auto& each : state->all) {
      const auto store = [state, &each](caf::expected<Answer> got) {
        each.answer = std::move(got);
        state->count_one();
      };
      const auto on_error = [store](caf::error& why) { store(std::move(why)); };
      ++state->missing;
      auto asked = detail::request_as(self, each.member, timeout, question...);
      if constexpr (std::is_void_v<Answer>)
        std::move(asked).then([store] { store({}); }, on_error);
      else
        std::move(asked).then([store](Answer& got) { store(std::move(got)); }, on_error);
    }
    state->count_one();
  });
  return request<answers>{std::move(promised.request)};
}

} // namespace tutti
