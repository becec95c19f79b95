#include "actors/remote/mail_room.hpp"

#include "actors/core/node_context.hpp"

namespace tutti::detail {

mail_room::mail_room(node_context& home, endpoint_table& endpoints, message_router& router,
                     courier& owner)
    : shared_office_(
          std::make_shared<post_office>(home.shared_engine(), home.system(), home.values())),
      node(home), messages(router), loop(home.loop()), actor(owner), self(home.self()),
      office(*shared_office_), peers(endpoints, office) {
  office.open(*this);
}

mail_room::~mail_room() {
  office.close();
}

std::string mail_room::describe(process_id peer) const {
  return node.peers().describe(peer);
}

// -- Letters -------------------------------------------------------------------------------------

void mail_room::sort_later(process_id peer, std::unique_ptr<letter> next) {
  struct errand final : callback, pooled {
    errand(mail_room& at, process_id from, std::unique_ptr<letter> moved)
        : room(at), peer(from), next(std::move(moved)) {}
    void call() noexcept override {
      if (!room.office.closed())
        room.sort(peer, std::move(next));
      delete this;
    }
    mail_room& room;
    process_id peer;
    std::unique_ptr<letter> next;
  };
  loop.call_later(*new errand{*this, peer, std::move(next)});
}

void mail_room::sort(process_id peer, std::unique_ptr<letter> next) {
  if (!has_valid_form(next->header)) [[unlikely]]
    return peers.disown(peer);
  const auto kind = form_of(next->header).kind;
  if (kind == letter_kind::hello) [[unlikely]]
    return peers.on_hello(peer, *next);
  if (peers[peer].types && kind < letter_kind::hello) [[likely]]
    return inbox.on_packet(peer, std::move(next));
  if (!peers[peer].types || !on_note(peer, *next))
    peers.disown(peer);
}

bool mail_room::on_note(process_id peer, const letter& note) {
  const caf::actor_id id = note.header.tag;
  const auto word = note.header.word;
  switch (form_of(note.header).kind) {
  case letter_kind::credit:
    if (proxy* from = imported.find(peer, id))
      outbox.on_credit(*from, word);
    return true;
  case letter_kind::acquire:
    if (!peers.plausible(word) || process_id(word) == self)
      return false;
    exported.on_acquire(peer, id);
    if (process_id(word) != peer)
      peers.note(process_id(word), letter_kind::introduced, id, number_of(peer));
    return true;
  case letter_kind::introduced:
    imported.on_introduced(peer, id, process_id(word));
    return true;
  case letter_kind::release:
    inbox.settle(peer, id);
    exported.on_release(peer, id, word);
    return true;
  case letter_kind::forget:
    inbox.on_forget(peer, id);
    exported.on_forget(peer, id);
    return true;
  case letter_kind::delegated:
    return on_delegated(peer, note);
  default:
    return false;
  }
}

bool mail_room::on_delegated(process_id peer, const letter& note) {
  process_id to{};
  if (note.body.size() != sizeof to)
    return false;
  std::memcpy(&to, note.body.data(), sizeof to);
  if (!peers.plausible(number_of(to)) || to == self)
    return false;
  if (requests.on_delegated(note.header.tag, caf::message_id{note.header.word}, peer, to)) {
    peers.watch(to);
    if (const auto& gone = peers[to].gone)
      fail_requests_at(to, *gone);
  }
  return true;
}

// -- Ending --------------------------------------------------------------------------------------

void mail_room::fail_requests_at(process_id peer, const fault& why) {
  requests.fail_at(peer, why.code == errc::peer_left,
                   to_caf({why.code, "request to " + describe(peer), why.cause}));
}

// As when a local actor exits, requests fail before monitors fire.
void mail_room::on_peer_gone(process_id peer, const fault& why) {
  peers.on_gone(peer, why);
  inbox.on_peer_gone(peer);
  services.on_peer_gone(peer, why);
  groups.on_peer_gone(peer);
  fail_requests_at(peer, why);
  imported.on_peer_gone(peer, why);
  exported.on_peer_gone(peer);
  if (why.code != errc::peer_left && why.code != errc::stopped && why.code != errc::expelled)
    reports.warn("lost " + describe(peer) + ": " + why.cause, warning_kind::peer_lost);
}

void mail_room::on_change(const membership_change& change, std::uint64_t serial) {
  if (change.what == membership_change::kind::joined)
    groups.on_joined(process_at(change.who.rank.value(), change.who.incarnation));
  if (change.what == membership_change::kind::expelled)
    reports.warn("out of the job: " + node.why_stopped().cause, warning_kind::expelled);
  listeners.tell(change, serial);
}

// Each errand waits for those that the one before has caused. First the actors that were enlisted
// get their watchers, then those that have exited are announced, and then the backlogs go.
void mail_room::close_soon() {
  office.later([](mail_room& first) {
    first.office.later([](mail_room& second) {
      for (const actor_ptr& each : second.imported.all())
        second.outbox.send_backlog(proxy::of(each));
      second.office.later([](mail_room& third) { third.close(); });
    });
  });
}

void mail_room::close() {
  const fault why = node.why_stopped();
  for (const actor_ptr& each : imported.all())
    imported.end(proxy::of(each), why);
  office.close();
  services.close(why);
  groups.close(why);
  inbox.close();
  requests.fail_all(to_caf({why.code, "request", why.cause}));
  imported.close(why);
  exported.close();
  office.names.close();
  listeners.close();
  reports.log_to(nullptr);
  reports.on_dead_letters = nullptr;
  node.begin_stop();
}

} // namespace tutti::detail
