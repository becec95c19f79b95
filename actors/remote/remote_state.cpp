#include "actors/remote/remote_state.hpp"

#include "runtime/base/byte_io.hpp"

namespace tutti::detail {

remote_state::remote_state(node_context& node, endpoint_table& endpoints, message_router& router,
                           courier& owner)
    : node_(node), context_(std::make_shared<remote_context>(node.shared_engine(), node.system(),
                                                             node.values())),
      log_(rank_of(node.self())), subscribers_(node), peers_(node, endpoints, *context_),
      letters_(*context_, peers_, node.trace()), buffers_(*context_, node.values().buffer_budget),
      attachments_(*context_, router, peers_),
      exports_(*context_, peers_, std::bind_front(&remote_state::on_local_exit, this)),
      imports_(node, peers_, {context_, owner, log_}),
      outgoing_(*context_, node, peers_, letters_, attachments_, requests_, exports_, imports_),
      service_sender_(*context_, node.self(), outgoing_,
                      [this](std::uint64_t call_id, const caf::message& contents) {
                        services_.dispatch(node_.self(), call_id, contents);
                      }),
      names_(*context_, exports_, service_sender_),
      groups_(node, *context_, log_, exports_, service_sender_),
      services_(service_sender_, names_, groups_),
      incoming_(*context_, router, log_, peers_, letters_, attachments_, requests_, exports_,
                imports_, outgoing_, services_) {}

// -- Letters -------------------------------------------------------------------------------------

/// Does as `remote_context::later`, but more cheaply, since a handler has the progress lock.
struct remote_state::letter_callback final : callback, pooled {
  letter_callback(remote_state& to, process_id from, std::unique_ptr<letter> moved)
      : state(to), peer(from), next(std::move(moved)) {}

  void call() noexcept override {
    if (!state.context_->closed())
      next->header.traffic != 0 ? state.on_bundle(peer, *next)
                                : state.on_letter(peer, std::move(next));
    delete this;
  }

  // A service or an exit may call handlers of the host's.
  bool suits_a_worker() const override {
    const auto suits = [](const frame_header& header, byte_view = {}) {
      const auto kind = static_cast<letter_kind>(header.context & 0xff);
      return kind == letter_kind::message || kind == letter_kind::credit;
    };
    return next->header.traffic != 0 ? letter_bundler::all_of(next->bytes(), suits)
                                     : suits(next->header);
  }

  remote_state& state;
  process_id peer;
  std::unique_ptr<letter> next;
};

void remote_state::on_frame(process_id peer, const frame& received) {
  if (context_->closed())
    return;
  if (auto next = peers_.reassemble(peer, received)) [[likely]]
    node_.loop().call_later(*new letter_callback{*this, peer, std::move(next)});
}

void remote_state::on_bundle(process_id peer, const letter& bundle) {
  const auto take = [&](const frame_header& header, byte_view body) {
    auto next = std::make_unique<letter>();
    next->header = header;
    next->append_bytes(body);
    on_letter(peer, std::move(next));
    return true;
  };
  if (!letter_bundler::all_of(bundle.bytes(), take))
    peers_.disconnect(peer);
}

void remote_state::on_letter(process_id peer, std::unique_ptr<letter> next) {
  if (!has_valid_form(next->header)) [[unlikely]]
    return peers_.disconnect(peer);
  const auto kind = form_of(next->header).kind;
  if (kind == letter_kind::hello) [[unlikely]]
    return peers_.on_hello(peer, *next);
  if (peers_[peer].types && kind < letter_kind::hello) [[likely]]
    return incoming_.on_packet(peer, std::move(next));
  if (!peers_[peer].types || !on_control_letter(peer, *next))
    peers_.disconnect(peer);
}

bool remote_state::on_control_letter(process_id peer, const letter& control) {
  const caf::actor_id id = control.header.tag;
  const auto word = control.header.word;
  switch (const auto kind = form_of(control.header).kind) {
  case letter_kind::credit:
    return on_credit(peer, control);
  case letter_kind::named:
    return on_named(peer, control);
  case letter_kind::taken:
  case letter_kind::copy_wanted:
  case letter_kind::invite_me:
  case letter_kind::invited:
    return attachments_.on_letter(peer, kind, id, word);
  case letter_kind::acquire:
    if (!is_valid_process(word) || process_id(word) == node_.self())
      return false;
    if (exports_.on_acquire(peer, id))
      outgoing_.announce_exit(id, peer);
    if (process_id(word) != peer)
      peers_.send_control(process_id(word), letter_kind::introduced, id, number_of(peer));
    return true;
  case letter_kind::introduced:
    imports_.on_introduced(peer, id, process_id(word));
    return true;
  case letter_kind::release:
    incoming_.request_credit(peer, id);
    if (exports_.on_release(peer, id, word) && !incoming_.holds_any(peer, id))
      requests_.on_dropped(id, peer);
    exports_.release_if_unused(id);
    return true;
  case letter_kind::forget:
    incoming_.on_forget(peer, id);
    exports_.on_forget(peer, id);
    return true;
  case letter_kind::delegated:
    return on_delegated(peer, control);
  default:
    return false;
  }
}

bool remote_state::on_credit(process_id peer, const letter& control) {
  std::uint64_t set_aside = 0;
  if (!byte_reader{control.bytes()}.plain(set_aside))
    return false;
  if (proxy* from = imports_.find(peer, control.header.tag))
    outgoing_.on_credit(*from, control.header.word, set_aside);
  return true;
}

bool remote_state::on_named(process_id peer, const letter& control) {
  if (control.header.word > static_cast<std::uint64_t>(actor_name::kind::published))
    return false;
  imports_.on_named(peer, control.header.tag,
                    actor_name::make(static_cast<actor_name::kind>(control.header.word),
                                     byte_reader{control.bytes()}.rest));
  return true;
}

bool remote_state::on_delegated(process_id peer, const letter& control) {
  byte_reader in{control.bytes()};
  process_id to{};
  if (!in.plain(to) || !in.rest.empty() || !is_valid_process(number_of(to)) || to == node_.self())
    return false;
  if (requests_.on_delegated(control.header.tag, caf::message_id{control.header.word}, peer, to)) {
    peers_.watch(to);
    if (const auto& gone = peers_[to].gone)
      fail_requests_at(to, *gone);
  }
  return true;
}

// -- Ending --------------------------------------------------------------------------------------

void remote_state::on_local_exit(caf::actor_id id, const caf::error& reason) {
  if (!outgoing_.on_local_exit(id, reason))
    return;
  requests_.remove_all_of(id);
  names_.registry().remove(id);
  groups_.on_exit(id);
  exports_.release_if_unused(id);
}

void remote_state::fail_requests_at(process_id peer, const fault& why) {
  requests_.fail_at(peer, why.code == errc::peer_left,
                    to_caf({why.code, "request to " + node_.peers().describe(peer), why.cause}));
}

// As when a local actor exits, requests fail before monitors fire.
void remote_state::on_peer_gone(process_id peer, const fault& why) {
  peers_.on_gone(peer, why);
  incoming_.on_peer_gone(peer);
  attachments_.on_peer_gone(peer);
  names_.on_peer_gone(peer, why);
  groups_.on_peer_gone(peer);
  fail_requests_at(peer, why);
  imports_.on_peer_gone(peer);
  for (const actor_ptr& each : imports_.all())
    if (proxy::of(each).home() == peer)
      outgoing_.terminate(proxy::of(each), why, imports_.exit_reason_for_lost(peer, why));
  exports_.on_peer_gone(peer);
  if (why.code != errc::peer_left && why.code != errc::stopped && why.code != errc::expelled)
    log_.warn("lost " + node_.peers().describe(peer) + ": " + why.cause, warning_kind::peer_lost);
}

void remote_state::on_change(const membership_change& change, std::uint64_t serial) {
  if (change.what == membership_change::kind::joined)
    groups_.on_joined(process_at(change.who.rank.value(), change.who.incarnation));
  if (change.what == membership_change::kind::expelled)
    log_.warn("out of the job: " + node_.why_stopped().cause, warning_kind::expelled);
  subscribers_.notify(change, serial);
}

void remote_state::extend(std::shared_ptr<remote_extension> with) {
  context_->later_even_if_closed([this, with = std::move(with)](bool open) {
    if (open && phase_ == phase::open)
      extensions_.push_back(with);
    else
      with->close(nullptr);
  });
}

void remote_state::retract(std::shared_ptr<remote_extension> ended) {
  context_->later([this, ended = std::move(ended)] { extensions_.remove(ended); });
}

void remote_state::forget_handles(std::vector<actor_key> handles) {
  context_->later([this, handles = std::move(handles)] {
    for (const actor_key& each : handles) {
      if (const auto actor =
              each.system == context_->own_origin ? exports_.registry().find(each.id) : nullptr) {
        exports_.track(actor);
        exports_.release_if_unused(each.id);
      }
    }
  });
}

void remote_state::close_soon() {
  context_->later([this] {
    phase_ = phase::closing_extensions;
    if (extensions_.empty())
      return send_the_rest();
    node_.loop().start(extension_limit_, node_.values().stop_timeout);
    const std::shared_ptr<void> open{nullptr, [this, context = context_](void*) {
                                       context->later([this] { send_the_rest(); });
                                     }};
    for (const auto& each : extensions_)
      each->close(open);
  });
}

// Each callback runs after those that the one before has caused. First the actors that were just
// exported get their exit watchers, then the exits are announced, and then the backlogs are sent.
void remote_state::send_the_rest() {
  extension_limit_.stop();
  if (std::exchange(phase_, phase::sending) == phase::sending)
    return;
  context_->later([this] {
    context_->later([this] {
      for (const actor_ptr& each : imports_.all())
        outgoing_.send_backlog(proxy::of(each));
      close_when_buffers_are_taken();
    });
  });
}

// A receiver may still need this process to hand it a buffer's segment, or a copy.
void remote_state::close_when_buffers_are_taken() {
  attachments_.when_taken(node_.values().stop_timeout, [this](bool all_taken) {
    if (!all_taken)
      log_.warn(
          "messages may be lost: a peer did not take their shared buffers within stop_timeout",
          warning_kind::lost_message);
    close();
  });
  if (awaits_peers())
    node_.begin_stop();
}

void remote_state::close() {
  const fault why = node_.why_stopped();
  for (const auto& each : std::exchange(extensions_, {}))
    each->finish();
  while (!promised_.empty()) {
    auto& op = static_cast<courier_call&>(take_front(promised_));
    op.withdraw();
    op.fail(why);
  }
  for (const actor_ptr& each : imports_.all())
    outgoing_.end_flow(proxy::of(each), why);
  context_->close();
  peers_.flush();
  buffers_.close(why);
  attachments_.close();
  names_.close(why);
  groups_.close(why);
  incoming_.close();
  requests_.fail_all(to_caf({why.code, "request", why.cause}));
  for (const actor_ptr& each : imports_.all())
    outgoing_.terminate(proxy::of(each), why, link_lost(why.cause));
  imports_.close();
  exports_.close();
  names_.registry().close();
  subscribers_.close();
  log_.log_to(nullptr);
  log_.on_dead_letters = nullptr;
  node_.begin_stop();
}

} // namespace tutti::detail
