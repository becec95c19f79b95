#pragma once

// One spelling for what differs between CAF 0.17 and 1.x. The library's other folders may name
// CAF's handles, messages and errors, but ask for no version.

#include <tutti/detail/caf_version.hpp>
#include <tutti/error.hpp>

#include <caf/abstract_actor.hpp>
#include <caf/actor_control_block.hpp>
#include <caf/error.hpp>
#include <caf/mailbox_element.hpp>
#include <caf/message.hpp>

#include <set>
#include <span>

namespace tutti::detail {

using actor_ptr = caf::strong_actor_ptr;

/// A message's values, wherever CAF keeps them.
#if TUTTI_CAF_1
using message_contents = caf::message;
#else
using message_contents = caf::type_erased_tuple;
#endif

template <class T>
bool holds_just(const message_contents& contents) {
#if TUTTI_CAF_1
  return contents.size() == 1 && contents.type_at(0) == caf::type_id_v<T>;
#else
  return contents.type_token() == caf::make_type_token<T>();
#endif
}

// CAF 0.17 picks one of a mailbox's four queues by the message's ID, and does not check that the
// two for streams get only stream messages. So these check what a peer sends.

inline bool is_valid(caf::message_id id) {
  return id.category() <= 1 || (!TUTTI_CAF_1 && !id.is_request() && !id.is_response());
}

/// The ID of a response to a request that was never made. An event-based actor drops that unseen.
inline caf::message_id unasked_response() {
  return caf::message_id{caf::message_id::request_id_mask | caf::message_id::default_async_value}
      .response_id();
}

bool suits_a_stream(caf::message_id id, const caf::message& contents);

inline bool suits_its_queue(caf::message_id id, const caf::message& contents) {
  return id.category() <= 1 || suits_a_stream(id, contents);
}

/// The actors that a composed actor's result goes to next. Only 0.17 has them.
std::span<const actor_ptr> stages_of(const caf::mailbox_element& element);

caf::message take_contents(caf::mailbox_element& element);

/// The contents, such that keeping them does not keep the element from counting as consumed.
caf::message separate_contents(const caf::mailbox_element& element);

/// Whether CAF itself would act on it, as on an exit or an error.
bool is_system_message(const caf::message& contents);

void enqueue(const actor_ptr& to, actor_ptr sender, caf::message_id id, caf::message contents);

/// CAF 0.17 keeps a request's timeout until it is due, even once the response has come.
void cancel_timeout(const actor_ptr& requester, caf::message_id response);

/// Answers with `why`, if the message was a request.
void bounce_request(const actor_ptr& sender, caf::message_id id, caf::error why);

/// What an actor is told in place of `why`: CAF's nearest code, with the text as its context.
caf::error to_caf(const error& why);

// The errors and exit reasons that CAF itself would give.
caf::error receiver_down();
caf::error link_lost(const std::string& text);
caf::error unknown_exit(const std::string& text);

/// Whether a request has failed with `why` because its receiver has ended.
bool means_receiver_ended(const caf::error& why);

const caf::node_id& node_of(const caf::actor_system& system);

bool has_exited(const caf::abstract_actor& actor);

/// A flag of an actor that CAF does not use. The responses of such an actor reach other processes
/// without a sender, so that no process has to keep track of it.
inline constexpr int responds_anonymously_flag = 1 << 30;

/// Spawns an actor of a type that the system's configuration names.
tl::expected<actor_ptr, std::pair<errc, std::string>>
spawn_by_name(caf::actor_system& system, const std::string& type, const caf::message& args,
              const std::set<std::string>& wanted);

/// Whether an actor that offers one interface can be used through a handle with the other.
bool serves(const caf::actor_system& system, const std::set<std::string>& offered,
            const std::set<std::string>& wanted);

} // namespace tutti::detail
