#include "actors/clients/client_core.hpp"

#include "actors/clients/client_handles.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

/// How long new notes wait for the open requests at a member that is leaving.
constexpr duration longest_wait_for_order = std::chrono::seconds{1};

constexpr std::size_t longest_offered_name = 1024;

std::size_t weight_of(const outgoing_note& note) {
  return note.bytes->size() + sizeof note;
}

} // namespace

client_core::client_core(std::shared_ptr<cluster_context> context, const client_options& options,
                         member_finder::setup members)
    : context_(std::move(context)), connect_timeout_(options.connect_timeout),
      liveness_(options.liveness_timeout),
      finder_(context_->node->loop(), std::move(members), *this) {}

std::pair<std::shared_ptr<client_core>, request_base>
client_core::start(std::shared_ptr<cluster_context> context, const client_options& options,
                   member_finder::setup members) {
  auto made = std::make_shared<client_core>(std::move(context), options, std::move(members));
  cluster_context& shared = *made->context_;
  auto promised = make_promise(shared.mail, "connect to " + options.address);
  made->first_connection_ = std::move(promised.end);
  shared.remote().extend(made);
  shared.later([made] {
    if (const auto opened = made->finder_.open(); !opened)
      made->first_connection_.fail(opened.error().code(), opened.error().message());
    made->serve();
  });
  return {made, std::move(promised.request)};
}

void client_core::later(void (client_core::*work)()) {
  context_->later(std::bind_front(work, shared_from_this()));
}

// -- Users' calls --------------------------------------------------------------------------------

request_base client_core::find(std::string name, service_kind kind, actor_slot into,
                               deadline limit) {
  client_note note{.what = client_note::verb::find,
                   .name = std::move(name),
                   .kind = kind,
                   .interface = into.wanted};
  auto [request, end] = make_promise(context_->mail, fmt::format("look up '{:.100}'", note.name),
                                     limit, std::move(into));
  if (note.name.size() > longest_offered_name)
    end.fail(errc::invalid_argument, fmt::format("a name may have {} bytes", longest_offered_name));
  else
    context_->later([self = shared_from_this(), note = std::move(note), end = std::move(end)] {
      self->queue(
          self->make_call(note, [own = self.get(), note, end](const std::optional<fault>& why) {
            why ? end.fail(why->code, why->cause)
                : end.succeed_with(own->handle_for(note.name, note.kind));
          }));
    });
  return std::move(request);
}

actor_ptr client_core::handle_for(const std::string& name, service_kind kind) {
  if (kind != service_kind::topic)
    return forwarding_actor::make<offered_handle>(context_->system, shared_from_this(), name);
  actor_ptr& port = topics_[name];
  if (!port)
    port = forwarding_actor::make<client_topic>(context_->system, shared_from_this(), name);
  return port;
}

std::optional<fault> client_core::send(client_note note, const caf::mailbox_element& element,
                                       promise published) {
  remote_context& remote = context_->remote().context();
  if (is_closed_)
    return fault{errc::stopped, "the client is closed"};
  if (queued_ >= remote.limits.budget)
    return fault{errc::overflow,
                 fmt::format("{} bytes wait for the job already", remote.limits.budget)};
  if (element.mid.is_response() || element.mid.category() > 1)
    return fault{errc::invalid_argument, "a client sends no responses or streams"};
  outgoing_note next{.name = note.name,
                     .sender = element.sender,
                     .id = element.mid,
                     .published = std::move(published)};
  std::unique_lock lock{encoding_};
  encoded_message encoded = encode_for_link(remote, element.content());
  const caf_registry registry{context_->system};
  for (const actor_key& each : encoded.handles) {
    if (auto actor = each.system == remote.own_origin ? registry.find(each.id) : nullptr) {
      note.handles.push_back(each.id);
      next.handles.push_back(std::move(actor));
    }
  }
  for (const actor_ptr& each : next.handles)
    registry.erase(each);
  lock.unlock();
  if (!encoded.failure.empty())
    return fault{errc::bad_type, encoded.failure};
  note.what = client_note::verb::message;
  note.number = element.mid.integer_value();
  note.actor = element.sender ? element.sender->id() : 0;
  note.payload = std::move(encoded.payload);
  next.bytes = std::make_shared<const std::string>(note.encode());
  queued_ += weight_of(next);
  remote.later_even_if_closed(
      [self = shared_from_this(), next = std::move(next)](bool open) mutable {
        if (!open)
          return bounce_request(next.sender, next.id, receiver_down());
        self->outbox_.push_back(std::move(next));
        self->serve();
      });
  return std::nullopt;
}

outgoing_note client_core::make_call(client_note note,
                                     std::function<void(const std::optional<fault>&)> on_answer) {
  note.number = ++last_call_;
  return {.bytes = std::make_shared<const std::string>(note.encode()),
          .name = note.name,
          .call = note.number,
          .on_answer = std::move(on_answer)};
}

void client_core::queue(outgoing_note next) {
  queued_ += weight_of(next);
  outbox_.push_back(std::move(next));
  serve();
}

// -- Topics --------------------------------------------------------------------------------------

void client_core::announce_demand(std::string topic, promise end) {
  context_->later([self = shared_from_this(), topic = std::move(topic), end = std::move(end)] {
    if (!self->topics_.contains(topic))
      return;
    if (topic_port::of(self->topics_[topic]).hub().wanted() != demand::none)
      return self->queue(self->make_subscription(topic, end));
    end.succeed();
    if (self->is_connected_)
      self->queue({std::make_shared<const std::string>(
          client_note{.what = client_note::verb::unsubscribe, .name = topic}.encode())});
  });
}

outgoing_note client_core::make_subscription(const std::string& topic, const promise& end) {
  return make_call({.what = client_note::verb::subscribe, .name = topic},
                   [this, topic, end](const std::optional<fault>& why) {
                     why ? end.fail(why->code, why->cause) : end.succeed();
                     if (why && why->code != errc::unreachable && why->code != errc::stopped)
                       topic_port::of(topics_.at(topic)).hub().remove_all(true);
                   });
}

void client_core::on_published(const std::string& topic, caf::message contents) {
  const auto found = topics_.find(topic);
  if (found == topics_.end())
    return;
  topic_hub& hub = topic_port::of(found->second).hub();
  if (contents.match_elements<topic_notice>())
    hub.note_gap(contents.get_as<topic_notice>(0).dropped);
  else
    hub.take_keyed({}, make_element(nullptr, caf::make_message_id(), std::move(contents)));
}

// -- Connections ---------------------------------------------------------------------------------

void client_core::on_found(std::unique_ptr<channel> chan) {
  auto link = client_link::open(context_->remote().context(), std::move(chan), liveness_,
                                [this] { serve(); });
  current_ = std::make_unique<member_connection>(
      *context_, static_cast<member_connection::listener&>(*this), std::move(link));
}

void client_core::on_attempt_failed(fault why) {
  if (why.code == errc::incompatible) {
    if (why.cause.find("secret") != std::string::npos)
      why.cause = "the client's secret is wrong, or that is no port for clients; " + why.cause;
    first_connection_.fail(why.code, why.cause);
  }
  last_failure_ = std::move(why);
}

/// Takes what has come, and then does all that is due.
void client_core::serve() {
  poller& loop = context_->node->loop();
  if (current_) {
    current_->serve();
    if (current_->is_admitted() && !std::exchange(is_connected_, true))
      on_admitted();
    if (current_->is_leaving() || current_->end()) {
      retiring_.push_back(std::move(current_));
      is_connected_ = false;
      loop.start(keeping_order_, longest_wait_for_order);
    }
  }
  retiring_.remove_if([this](const auto& each) {
    each->serve();
    const bool has_ended = each->end().has_value();
    if (has_ended)
      drop(*each);
    return has_ended;
  });
  if (retiring_.empty())
    keeping_order_.stop();
  for (; !outbox_.empty() && current_ && current_->takes_notes() && !keeping_order_.is_linked();
       outbox_.pop_front()) {
    queued_ -= weight_of(outbox_.front());
    current_->send(std::move(outbox_.front()));
  }
  if (!is_closed_) {
    if (!current_)
      finder_.search();
    if (!is_connected_ && !patience_.is_linked())
      loop.start(patience_, connect_timeout_);
  } else if (is_connected_ && outbox_.empty()) {
    current_->leave(true);
    later(&client_core::serve);
  } else if (!is_connected_ && retiring_.empty()) {
    fail_waiting({errc::stopped, "the client is closed"});
    closing_ = nullptr;
  }
}

void client_core::on_admitted() {
  patience_.stop();
  finder_.note_success();
  first_connection_.succeed();
  for (const auto& [name, port] : topics_) {
    if (topic_hub& hub = topic_port::of(port).hub(); hub.wanted() != demand::none) {
      hub.note_gap(0);
      queued_ += weight_of(outbox_.emplace_front(make_subscription(name, {})));
    }
  }
}

void client_core::drop(member_connection& ended) {
  const fault why = ended.end().value_or(fault{errc::stopped, "the client is closed"});
  const bool is_planned = ended.is_leaving() && !ended.may_lose_messages();
  if (!ended.is_admitted())
    on_attempt_failed({why.code, ended.address() + ": " + why.cause});
  else if (!is_planned)
    context_->node->warn(
        ended.may_lose_messages() ? warning_kind::lost_message : warning_kind::peer_lost,
        fmt::format("the client has lost its connection to {}{}: {}", ended.address(),
                    ended.may_lose_messages() ? ", and perhaps its last messages" : "", why.cause));
  for (outgoing_note& each : ended.close(why))
    queued_ += weight_of(outbox_.emplace_front(std::move(each)));
}

void client_core::on_patience_over() {
  if (is_connected_)
    return;
  const fault why{errc::unreachable,
                  fmt::format("no member has let the client in within connect_timeout ({}); {}",
                              std::chrono::ceil<std::chrono::milliseconds>(connect_timeout_),
                              last_failure_.cause)};
  first_connection_.fail(why.code, why.cause);
  fail_waiting(why);
  serve();
}

void client_core::fail_waiting(const fault& why) {
  for (const outgoing_note& each : std::exchange(outbox_, {})) {
    queued_ -= weight_of(each);
    each.published.fail(why.code, why.cause);
    if (each.call != 0)
      each.on_answer(why);
    else if (!each.name.empty())
      context_->refuse(each.sender, each.id, {why.code, "send to '" + each.name + "'", why.cause});
  }
}

// -- Ending --------------------------------------------------------------------------------------

void client_core::close(std::shared_ptr<void> open) {
  is_closed_ = true;
  closing_ = std::move(open);
  patience_.stop();
  finder_.stop();
  serve();
}

void client_core::finish() {
  closing_ = nullptr;
  keeping_order_.stop();
  if (current_)
    retiring_.push_back(std::move(current_));
  for (const auto& each : std::exchange(retiring_, {}))
    drop(*each);
  fail_waiting({errc::stopped, "the client is closed"});
  finder_.close();
  for (const auto& [name, port] : std::exchange(topics_, {}))
    topic_port::of(port).hub().remove_all(false);
}

} // namespace tutti::detail
