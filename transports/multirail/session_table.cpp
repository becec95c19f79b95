#include "transports/multirail/session_table.hpp"

#include "transports/multirail/rail_dialer.hpp"

namespace tutti::detail::rails {

session_table::session_table(const dial_context& context, dialer_factory& dialers,
                             std::function<void()> on_fewer)
    : context_(context), dialers_(dialers), on_fewer_(std::move(on_fewer)) {}

session_table::entry& session_table::entry_of(process_id peer) {
  if (incarnation_of(peer) != 0 && !entries_.contains(peer))
    std::erase_if(entries_, [this](const auto& each) {
      return each.second.multirail == nullptr && context_.peers.replaced(each.first);
    });
  return entries_[peer];
}

std::uint32_t session_table::next_generation(process_id peer) {
  std::uint32_t& highest = entry_of(peer).highest;
  return highest = (highest / 2 + 1) * 2 + (context_.self.hello.from > peer ? 1 : 0);
}

rail_place session_table::next_place(process_id peer) {
  return {.session = entry_of(peer).session + 1, .generation = next_generation(peer)};
}

void session_table::skip(process_id peer) {
  entry& known = entry_of(peer);
  if (known.multirail != nullptr)
    known.multirail->close(close_reason::peer_gone, "connection closed");
  ++known.session;
}

bool session_table::starved_for(process_id peer) const {
  const auto found = entries_.find(peer);
  return found != entries_.end() && found->second.redial && found->second.redial->starved();
}

// -- Incoming connections -------------------------------------------------------------------------

std::optional<handshake_step> session_table::answer_for(process_id peer, rail_place place) {
  entry& known = entry_of(peer);
  known.highest = std::max(known.highest, place.generation);
  if (place.session > known.session) {
    if (known.multirail == nullptr && place.rail == 0)
      return std::nullopt;
    // The peer has closed our session, and its farewell was lost. `busy` makes it call again, which
    // gives the endpoint time to let go of the old channel.
    if (known.multirail != nullptr)
      known.multirail->close(close_reason::peer_gone, "connection closed");
    return handshake_step::busy;
  }
  if (place.session != known.session || known.multirail == nullptr)
    return known.broke ? handshake_step::severed : handshake_step::forgotten;
  // When both ends dialed at once, this is the call that lost. The peer has dropped it.
  if (place.purpose == call_purpose::begin && place.rail == 0 && known.welcomed)
    return handshake_step::busy;
  const bool fits = place.rail == 0 ? place.generation > known.generation
                                    : place.generation == known.generation &&
                                          known.multirail->would_take(place.rail);
  return fits ? handshake_step::welcome : handshake_step::busy;
}

void session_table::join(process_id peer, rail_place place, std::unique_ptr<channel> chan) {
  entry& known = entries_.at(peer);
  if (place.rail != 0)
    return known.multirail->add(place.rail, std::move(chan));
  // When both ends dial, the later generation wins at both.
  if (const auto ours = known.redial ? known.redial->committed() : std::nullopt;
      !ours || ours->generation < place.generation)
    dialer::dispose(std::move(known.redial));
  install(known, place, std::move(chan), nullptr);
}

std::unique_ptr<channel> session_table::open(process_id peer, rail_place place,
                                             std::unique_ptr<channel> chan,
                                             const dialer::route* via) {
  entry& known = entry_of(peer);
  if (known.multirail != nullptr)
    known.multirail->close(close_reason::peer_gone, "connection closed");
  observer& self = *this;
  auto made = std::make_unique<multirail_channel>(context_.owner, self, peer, chan->limits(),
                                                  context_.rails);
  known.session = place.session;
  known.broke = known.welcomed = false;
  known.multirail = made.get();
  ++live_;
  install(known, place, std::move(chan), via);
  return multirail_channel::channel_of(std::move(made));
}

void session_table::install(entry& known, rail_place place, std::unique_ptr<channel> chan,
                            const dialer::route* via) {
  multirail_channel& multirail = *known.multirail;
  known.generation = place.generation;
  known.welcomed |= via != nullptr;
  multirail.replace_rails(std::move(chan));
  if (via == nullptr || context_.rails.most == 1 || multirail.lingers() ||
      context_.is_local(multirail.peer()))
    return;
  if (const auto address = context_.peers.address(multirail.peer(), via->carrier->name()))
    multirail.set_rail_dialer(rail_dialer::start(context_, *via->carrier, multirail, place,
                                                 std::string{*address}, via->text));
}

// -- Dialing again -------------------------------------------------------------------------------

void session_table::on_stalled(multirail_channel& which) {
  const process_id peer = which.peer();
  entry& known = entries_.at(peer);
  // A lingering channel may end at any refused dial, without further proof.
  const bool hung_up = which.was_hung_up_on() || which.lingers();
  if (known.redial) {
    if (hung_up && !known.redial->has_ever_committed())
      known.redial->note_hang_up();
    return;
  }
  auto plan = dialers_.plan_for(
      peer, [&](const auto& carrier) { return carrier.name() == which.transport(); });
  plan.hung_up = hung_up;
  known.redial = dialers_.make(
      std::move(plan),
      dialer::hooks{
          .place =
              [this, peer](const transport&) {
                return rail_place{.session = entries_.at(peer).session,
                                  .generation = next_generation(peer),
                                  .purpose = call_purpose::resume};
              },
          .on_commit_failed = [this, &which] { which.stalled() ? void() : on_unstalled(which); },
          .on_made = [this, peer](dialer::connection made) { on_redialed(peer, std::move(made)); },
          .on_failed =
              [this, peer](errc code, std::string cause) {
                on_dial_failed(peer, code, std::move(cause));
              }});
  known.redial->start();
}

// A peer that has our proof may have dropped the old rails already.
void session_table::on_unstalled(multirail_channel& which) {
  if (auto& redial = entries_.at(which.peer()).redial; redial && !redial->committed())
    dialer::dispose(std::move(redial));
}

void session_table::on_redialed(process_id peer, dialer::connection made) {
  entry& known = entries_.at(peer);
  dialer::dispose(std::move(known.redial));
  dialers_.note_success(peer, made.via);
  install(known, made.place, std::move(made.chan), &made.via);
}

void session_table::on_dial_failed(process_id peer, errc code, std::string cause) {
  entries_.at(peer).multirail->close(code == errc::expelled         ? close_reason::dismissed
                                     : code == errc::protocol_error ? close_reason::broken
                                                                    : close_reason::peer_gone,
                                     std::move(cause));
}

// -- Ending --------------------------------------------------------------------------------------

void session_table::on_released(std::unique_ptr<multirail_channel> which) {
  entry& known = entries_.at(which->peer());
  // A peer that was declared dead must not take our closing for proof of our own death.
  if (context_.peers.state_of(which->peer()) == member_state::died) {
    which->abort_rails();
    known.redial.reset();
    known.multirail = nullptr;
    --live_;
    return on_fewer_();
  }
  known.lingerer = std::move(which);
  ++lingering_;
  known.lingerer->linger();
}

void session_table::on_over(multirail_channel& which) {
  entry& known = entries_.at(which.peer());
  dialer::dispose(std::move(known.redial));
  known.broke = !which.lingers() && which.why_closed() == close_reason::broken;
  known.multirail = nullptr;
  --live_;
  if (known.lingerer) {
    context_.owner.dispose(std::move(known.lingerer));
    --lingering_;
  }
  on_fewer_();
}

} // namespace tutti::detail::rails
