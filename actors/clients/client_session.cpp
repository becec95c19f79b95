#include "actors/clients/client_session.hpp"

#include "actors/cluster/topics/topic_port.hpp"

namespace tutti::detail {

namespace {

using verb = client_note::verb;

/// Others get their turn after so many of one client's notes.
constexpr int notes_per_turn = 64;

/// A quiet client may pass so much to a receiver that a flood has left without room.
constexpr std::size_t largest_overdraft = 16 << 10;
constexpr duration first_pause_for_room = std::chrono::microseconds{250};
constexpr duration longest_pause_for_room = std::chrono::milliseconds{32};

constexpr std::size_t most_actors_of_a_client = 1 << 16;
constexpr std::size_t most_unsent_of_a_topic = 10'000;

/// A note that counts in a backlog until it has left.
struct counted_note {
  counted_note(std::string encoded, std::shared_ptr<std::atomic<std::uint64_t>> total,
               actor_ptr mark)
      : bytes(std::move(encoded)), backlog(std::move(total)), kept(std::move(mark)) {
    *backlog += cost();
  }
  ~counted_note() { *backlog -= cost(); }

  std::size_t cost() const { return bytes.size() + sizeof *this; }

  const std::string bytes;
  const std::shared_ptr<std::atomic<std::uint64_t>> backlog;
  const actor_ptr kept;
};

} // namespace

/// Stands for one of the client's actors.
class client_session::stand_in final : public forwarding_actor {
public:
  stand_in(caf::actor_config& config, client_session* owner, caf::actor_id theirs)
      : forwarding_actor(config), context_(owner->given_.context),
        session_(owner->weak_from_this()), theirs_(theirs) {}

  ~stand_in() override {
    context_->later([weak = session_, id = theirs_] {
      if (const auto session = weak.lock())
        session->on_released(id);
    });
  }

private:
  bool forward(caf::mailbox_element& element) override {
    const auto session = session_.lock();
    if (!session || has_exited(*this))
      return forwarding_actor::forward(element);
    const client_note note{verb::message, element.mid.integer_value(), theirs_};
    const auto why =
        element.mid.is_request() || element.mid.category() > 1
            ? fault{errc::invalid_argument, "a client's actors take no requests or streams"}
            : session->forward(note, std::as_const(element).content(), nullptr);
    if (!why)
      return true;
    const error failure{why->code, "send to a client", why->cause};
    if (element.mid.is_response() && why->code == errc::bad_type)
      detail::enqueue(ctrl(), nullptr, element.mid, caf::make_message(to_caf(failure)));
    else
      context_->refuse(element, failure);
    return false;
  }

  const std::shared_ptr<cluster_context> context_;
  const std::weak_ptr<client_session> session_;
  const caf::actor_id theirs_;
};

/// Subscribes to a topic for the client. A message counts as consumed when it has left.
class client_session::subscriber final : public forwarding_actor {
public:
  subscriber(caf::actor_config& config, client_session* owner, std::string topic)
      : forwarding_actor(config), session_(owner->weak_from_this()), topic_(std::move(topic)) {}

private:
  bool forward(caf::mailbox_element& element) override {
    const client_note note{.what = verb::published, .name = topic_};
    if (const auto session = session_.lock();
        session && session->forward(note, std::as_const(element).content(), element.sender))
      session->forward(
          note, make_element(nullptr, {}, caf::make_message(topic_notice{topic_, 1}))->content(),
          element.sender);
    return true;
  }

  const std::weak_ptr<client_session> session_;
  const std::string topic_;
};

std::shared_ptr<client_session> client_session::open(setup given, std::unique_ptr<channel> chan) {
  auto made = std::make_shared<client_session>(std::move(given));
  made->link_ = client_link::open(made->context_.remote().context(), std::move(chan),
                                  made->context_.node->values().liveness_timeout,
                                  [own = made.get()] { own->shared_from_this()->serve(); });
  made->address_ = made->link_->remote_address();
  return made;
}

void client_session::turn_away(const fault& why) {
  is_turned_away_ = true;
  answer({}, why);
}

void client_session::ask_to_leave() {
  link_->send(client_note{verb::leaving});
}

void client_session::close() {
  retry_.stop();
  client_link::close(std::move(link_));
  while (!subscriptions_.empty())
    unsubscribe(std::string{subscriptions_.begin()->first});
  for (const auto& [id, each] : std::exchange(actors_, {}))
    if (const actor_ptr actor = each.handle.lock())
      proxy_base::of(actor).signal_exit(link_lost("the client's connection has ended"));
}

// -- From the client -----------------------------------------------------------------------------

void client_session::serve() {
  auto& inbox = link_->inbox;
  for (int turn = 0; !inbox.empty(); ++turn) {
    if (turn == notes_per_turn)
      return link_->serve_soon();
    if (must_wait(inbox.front().note)) {
      if (link_->end())
        break;
      pause_ = std::clamp(2 * pause_, first_pause_for_room, longest_pause_for_room);
      return context_.node->loop().start(retry_, pause_);
    }
    pause_ = {};
    client_link::arrival next = std::move(inbox.front());
    inbox.pop_front();
    if (next.note.what == verb::goodbye || (is_turned_away_ && link_->has_met()))
      return given_.on_end(*this, {errc::peer_left, "it has left"});
    if (!take(next)) {
      link_->fail({errc::protocol_error, message_stream::garbled});
      break;
    }
  }
  if (const auto why = link_->end())
    given_.on_end(*this, *why);
}

// A client that floods is held here, within its window, and never fills what others need too.
bool client_session::must_wait(const client_note& next) {
  if (*backlog_ >= client_window && !link_->end())
    return true;
  const auto offer = next.what == verb::message ? receiver_of(next).value_or(nullptr) : nullptr;
  if (offer == nullptr)
    return false;
  if (next.key ? keyed_actor::of(offer->target).has_room_for(*next.key)
               : has_room(offer->target->get())) {
    overdraft_ = 0;
    return false;
  }
  if (overdraft_ >= largest_overdraft)
    return true;
  overdraft_ += next.payload.size() + sizeof next;
  return false;
}

/// Returns false if the note breaks the protocol.
bool client_session::take(client_link::arrival& next) {
  if (!link_->has_met()) {
    link_->meet(next.note);
    if (!is_turned_away_)
      answer({}, std::nullopt);
    return link_->has_met();
  }
  switch (next.note.what) {
  case verb::message:
    return deliver(next);
  case verb::find:
    answer(next.note, check_offer(next.note));
    return true;
  case verb::subscribe:
    subscribe(next.note);
    return true;
  case verb::unsubscribe:
    unsubscribe(next.note.name);
    return true;
  default:
    return false;
  }
}

void client_session::answer(const client_note& call, const std::optional<fault>& why) {
  if (!link_)
    return;
  const client_note said = why ? client_note{.what = verb::refused,
                                             .number = call.number,
                                             .code = why->code,
                                             .payload = why->cause}
                               : client_note{verb::found, call.number};
  const auto counted = std::make_shared<counted_note>(said.encode(), backlog_, nullptr);
  link_->send({counted, &counted->bytes});
}

std::optional<fault> client_session::check_offer(const client_note& call) const {
  const auto offer = given_.offers.find_as(call.name, call.kind);
  if (!offer)
    return offer.error();
  if (!serves(context_.system, (*offer)->interface, call.interface))
    return fault{errc::wrong_interface,
                 fmt::format("it is offered {}, but the handle is {:.1000}",
                             in_words((*offer)->interface), in_words(call.interface))};
  return std::nullopt;
}

void client_session::subscribe(const client_note& call) {
  const auto offer = given_.offers.find_as(call.name, service_kind::topic);
  if (!offer)
    return answer(call, offer.error());
  auto& [port, actor] = subscriptions_[call.name];
  if (!actor) {
    port = (*offer)->target;
    actor = forwarding_actor::make<subscriber>(context_.system, this, call.name);
  }
  // The call counts in the backlog until it is answered, so that a client cannot pile calls up.
  const auto open = std::make_shared<counted_note>(std::string(1 << 10, ' '), backlog_, nullptr);
  const auto end = [weak = weak_from_this(), asked = client_note{.number = call.number},
                    open](const std::optional<fault>& why) {
    if (const auto self = weak.lock())
      self->answer(asked, why);
  };
  request<void>{
      topic_port::of(port).subscribe(actor, when_slow::drop_oldest, most_unsent_of_a_topic, {})}
      .then([end] { end(std::nullopt); },
            [end](const error& why) { end(fault{why.code(), why.cause()}); });
}

void client_session::unsubscribe(const std::string& name) {
  if (const auto found = subscriptions_.extract(name))
    detail::unsubscribe(found.mapped().first, found.mapped().second);
}

tl::expected<const client_offer*, fault>
client_session::receiver_of(const client_note& message) const {
  if (message.key.has_value() != (message.kind == service_kind::entities))
    return tl::unexpected{fault{errc::invalid_argument, "only a message to an entity has a key"}};
  return given_.offers.find_as(message.name, message.kind);
}

bool client_session::deliver(client_link::arrival& next) {
  const client_note& note = next.note;
  const caf::message_id id{note.number};
  if (id.is_response() || id.is_answered() || id.category() > 1 ||
      actors_.size() + note.handles.size() >= most_actors_of_a_client)
    return false;
  ++given_.received;
  const actor_ptr sender = note.actor != 0 ? mention(note.actor) : nullptr;
  std::map<caf::actor_id, actor_ptr> named;
  for (const caf::actor_id each : note.handles)
    named[each] = mention(each);
  const auto refuse = [&](const fault& why) {
    context_.refuse(
        sender, id,
        {why.code, fmt::format("send from a client to '{:.100}'", note.name), why.cause});
    return true;
  };
  const auto offer = receiver_of(note);
  if (!offer)
    return refuse(offer.error());
  auto contents = link_->decode(note.payload, [&](caf::actor_id each) {
    return named.contains(each) ? named[each] : nullptr;
  });
  if (!contents)
    return refuse({errc::bad_type, contents.error()});
  if (is_system_message(*contents))
    return refuse({errc::invalid_argument,
                   "a client may not send exits, errors or CAF's other system messages"});
  if ((*offer)->accepts != nullptr && !(*offer)->accepts(*contents))
    return refuse({errc::bad_type, "the topic has another type"});
  link_->mailboxes().deliver((*offer)->target, sender, id, {}, std::move(*contents),
                             std::move(next.credit), note.key);
  return true;
}

// -- To the client -------------------------------------------------------------------------------

actor_ptr client_session::mention(caf::actor_id id) {
  known_actor& known = actors_[id];
  ++known.mentions;
  actor_ptr actor = known.handle.lock();
  if (!actor) {
    actor = forwarding_actor::make<stand_in>(context_.system, this, id);
    known.handle = actor.get();
  }
  return actor;
}

void client_session::on_released(caf::actor_id id) {
  const auto found = actors_.find(id);
  if (found == actors_.end() || found->second.handle.lock())
    return;
  const auto counted = std::make_shared<counted_note>(
      client_note{verb::release, found->second.mentions, id}.encode(), backlog_, nullptr);
  link_->send({counted, &counted->bytes});
  actors_.erase(found);
}

std::optional<fault> client_session::forward(client_note note, const message_contents& contents,
                                             actor_ptr kept) {
  const auto budget = context_.node->values().actor_budget.value();
  if (*backlog_ >= budget) {
    const fault why{errc::overflow,
                    fmt::format("it has left actor_budget ({} bytes) untaken", budget)};
    context_.later(
        [self = shared_from_this(), why] { self->link_ ? self->link_->fail(why) : void(); });
    return why;
  }
  encoded_message encoded = encode_for_link(context_.remote().context(), contents);
  if (!encoded.handles.empty()) {
    context_.remote().forget_handles(std::move(encoded.handles));
    return fault{errc::bad_type,
                 "it holds an actor's handle, and a client reaches only what is offered by name"};
  }
  if (!encoded.failure.empty())
    return fault{errc::bad_type, encoded.failure};
  note.payload = std::move(encoded.payload);
  context_.later([self = shared_from_this(), counted = std::make_shared<counted_note>(
                                                 note.encode(), backlog_, std::move(kept))] {
    if (self->link_)
      self->link_->send({counted, &counted->bytes});
  });
  return std::nullopt;
}

} // namespace tutti::detail
