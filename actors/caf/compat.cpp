#include "actors/caf/compat.hpp"

#include "actors/caf/logger_guard.hpp"
#include "runtime/progress/driver.hpp"

#include <tutti/remote.hpp>

namespace tutti {

namespace {

caf::error overflow(const std::string& text) {
#if TUTTI_CAF_1
  return caf::make_error(caf::sec::backpressure_overflow, text);
#else
  return {static_cast<std::uint8_t>(errc::overflow), caf::atom("tutti"), caf::make_message(text)};
#endif
}

caf::error exit_for(caf::exit_reason reason, const std::string& text) {
#if TUTTI_CAF_1
  return caf::make_error(reason, text);
#else
  const caf::error bare = reason;
  return {bare.code(), bare.category(), caf::make_message(text)};
#endif
}

} // namespace

bool is_overflow(const caf::error& why) {
  return why == overflow({});
}

namespace detail {

#if TUTTI_CAF_1

std::span<const actor_ptr> stages_of(const caf::mailbox_element&) {
  return {};
}

caf::message take_contents(caf::mailbox_element& element) {
  return std::move(element.payload);
}

caf::message separate_contents(const caf::mailbox_element& element) {
  caf::message copy = element.payload;
  copy.force_unshare();
  return copy;
}

bool is_system_message(const caf::message& contents) {
  const std::string_view name = contents.empty() ? "" : caf::query_type_name(contents.type_at(0));
  return name == "caf::error" || name == "caf::action" || name == "caf::sys_atom" ||
         (name.starts_with("caf::") && name.ends_with("_msg"));
}

void enqueue(const actor_ptr& to, actor_ptr sender, caf::message_id id, caf::message contents) {
  to->enqueue(caf::make_mailbox_element(std::move(sender), id, std::move(contents)), nullptr);
}

void cancel_timeout(const actor_ptr&, caf::message_id) {}

#else

std::span<const actor_ptr> stages_of(const caf::mailbox_element& element) {
  return element.stages;
}

caf::message take_contents(caf::mailbox_element& element) {
  return element.move_content_to_message();
}

caf::message separate_contents(const caf::mailbox_element& element) {
  return element.copy_content_to_message();
}

template <class... Ts>
static bool begins_with_any(const caf::message& contents) {
  return !contents.empty() && (contents.match_element<Ts>(0) || ...);
}

bool is_system_message(const caf::message& contents) {
  return begins_with_any<caf::sys_atom, caf::error, caf::exit_msg, caf::down_msg,
                         caf::group_down_msg, caf::timeout_msg, caf::open_stream_msg,
                         caf::upstream_msg, caf::downstream_msg>(contents);
}

void enqueue(const actor_ptr& to, actor_ptr sender, caf::message_id id, caf::message contents) {
  to->enqueue(std::move(sender), id, std::move(contents), nullptr);
}

void cancel_timeout(const actor_ptr& requester, caf::message_id response) {
  requester->home_system->clock().cancel_request_timeout(requester->get(), response);
}

#endif

void bounce_request(const actor_ptr& sender, caf::message_id id, caf::error why) {
  if (sender && id.is_request())
    enqueue(sender, nullptr, id.response_id(), caf::make_message(std::move(why)));
}

caf::error to_caf(const error& why) {
  switch (why.code()) {
  case errc::overflow:
    return overflow(why.message());
  case errc::bad_type:
    return caf::make_error(caf::sec::unknown_type, why.message());
  case errc::invalid_argument:
  case errc::system_error:
  case errc::out_of_resources:
    return caf::make_error(caf::sec::runtime_error, why.message());
  default:
    return caf::make_error(caf::sec::request_receiver_down, why.message());
  }
}

caf::error receiver_down() {
  return caf::make_error(caf::sec::request_receiver_down);
}

caf::error link_lost(const std::string& text) {
  return exit_for(caf::exit_reason::remote_link_unreachable, text);
}

caf::error unknown_exit(const std::string& text) {
  return exit_for(caf::exit_reason::unknown, text);
}

bool means_receiver_ended(const caf::error& why) {
#if TUTTI_CAF_1
  if (why == caf::sec::broken_promise)
    return true;
#endif
  return why == caf::sec::request_receiver_down;
}

const caf::node_id& node_of(const caf::actor_system& system) {
  return system.node();
}

bool has_exited(const caf::abstract_actor& actor) {
  return actor.getf(caf::abstract_actor::is_terminated_flag);
}

tl::expected<actor_ptr, std::pair<errc, std::string>>
spawn_by_name(caf::actor_system& system, const std::string& type, const caf::message& args,
              const std::set<std::string>& wanted) {
  const auto refuse = [](errc code, std::string cause) {
    return tl::unexpected{std::pair{code, std::move(cause)}};
  };
  const logger_guard guard;
  try {
    const user_code scope{"the constructor of an actor"};
    auto made = system.spawn<actor_ptr>(type, args, nullptr, true, &wanted);
    if (made)
      return std::move(*made);
    if (made.error() == caf::sec::cannot_spawn_actor_from_arguments)
      return refuse(errc::invalid_argument, "it does not take the arguments " + to_string(args));
    if (made.error() == caf::sec::unexpected_actor_messaging_interface)
      return refuse(errc::wrong_interface, "it does not have the interface of the handle");
    return refuse(errc::not_found, "that rank's configuration has no such actor type");
  } catch (const std::exception& thrown) {
    return refuse(errc::system_error, std::string{"its constructor threw: "} + thrown.what());
  }
}

bool suits_a_stream([[maybe_unused]] caf::message_id id,
                    [[maybe_unused]] const caf::message& contents) {
#if TUTTI_CAF_1
  return false;
#else
  return id.is_upstream_message() ? holds_just<caf::upstream_msg>(contents)
                                  : holds_just<caf::downstream_msg>(contents);
#endif
}

bool serves(const caf::actor_system& system, const std::set<std::string>& offered,
            const std::set<std::string>& wanted) {
  return system.assignable(offered, wanted);
}

} // namespace detail

} // namespace tutti
