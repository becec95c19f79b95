#include "simulation/player.hpp"

namespace tutti::test {

namespace {

using change_kind = membership_change::kind;
using namespace std::chrono_literals;

} // namespace

player::player(std::unique_ptr<detail::stepped_system> actors,
               std::shared_ptr<caf::actor_system> common, const maker& make,
               detail::process_id place)
    : actors_(std::move(actors)), place_(place),
      node_(make(actors_ ? std::shared_ptr<caf::actor_system>{&actors_->get(), [](auto*) {}}
                         : std::move(common))),
      id_{node_.rank(), node_.incarnation()} {
  if (actors_)
    remote_.emplace(operations_, node_, id_);
  node_.set_handler({}, [this](rank source, std::span<const std::byte> payload) {
    const process author = conversation::author_of(payload);
    EXPECT_EQ(source, author.rank);
    with(author).on_active(payload);
  });
  node_.on_membership([this](const membership_change& change) { on_change(change); });
  if (place == core().self())
    team_.emplace(operations_, communicator::world(node_));
}

player::~player() {
  if (actors_)
    actors_->kill_actors();
}

conversation& player::with(process peer) {
  return conversations_.try_emplace(peer, operations_, id_, peer).first->second;
}

void player::on_change(const membership_change& change) {
  EXPECT_FALSE(told_it_is_out_) << name_of(id_) << " hears of changes after its expulsion";
  if (change.what == change_kind::expelled)
    return void(told_it_is_out_ = true);
  const auto known = heard_.find(change.who);
  if (change.what != change_kind::joined) {
    ASSERT_TRUE(known != heard_.end() && known->second == change_kind::joined)
        << name_of(id_) << " hears of an end of " << name_of(change.who) << " out of turn";
    return void(known->second = change.what);
  }
  EXPECT_TRUE(known == heard_.end()) << name_of(change.who) << " has joined twice";
  for (const process each : view())
    EXPECT_NE(each.rank, change.who.rank) << name_of(change.who) << " has a living predecessor";
  heard_[change.who] = change.what;
  if (change.who != id_)
    greet(change.who);
}

void player::greet(process peer) {
  if (remote_)
    remote_->greet(peer);
  const auto founded = [this](process each) {
    return each.incarnation == 0 &&
           std::cmp_less(each.rank.value(), core().peers().initial_ranks());
  };
  if (founded(id_) && founded(peer))
    return with(peer).open(communicator::world(node_), peer.rank);
  const std::array pair{std::min(id_, peer), std::max(id_, peer)};
  const auto digits = [](process each) { return each.rank.value() * 16 + each.incarnation; };
  const key name{digits(pair[0]) * 256 + digits(pair[1])};
  operations_.track("found", communicator::of(node_, pair, name), [this, peer](const auto& made) {
    if (made)
      with(peer).open(*made, 1 - made->rank().value());
  });
}

std::vector<process> player::view() const {
  std::vector<process> living;
  for (const auto& [who, last] : heard_)
    if (last == change_kind::joined)
      living.push_back(who);
  return living;
}

void player::step() {
  core().loop().look_around_soon();
  core().threads().try_step();
  if (actors_)
    actors_->step(core().loop().now());
}

void player::act(dice& luck) {
  if (team_ && luck.one_in(8))
    team_->go_on();
  if (luck.one_in(12))
    operations_.track("view", node_.view(), [this](const auto& agreed) {
      if (agreed)
        views_.push_back(*agreed);
    });
  const auto living = members();
  const process peer = living.empty() ? id_ : living[luck.below(living.size())];
  if (peer == id_)
    return;
  if (remote_ && luck.one_in(2))
    return remote_->request(peer);
  conversation& talk = with(peer);
  const auto choice = luck.below(8);
  if (choice == 0 || !talk.is_open())
    return talk.send_active(node_);
  if (choice == 1)
    return talk.send(conversation::hasty, within(luck.up_to(8ms)));
  if (choice == 2)
    return talk.receive(conversation::hasty, within(luck.up_to(16ms)));
  // A burst is more than the smallest pool holds.
  for (auto count = luck.one_in(50) ? luck.below(90) : 1; count > 0; --count)
    choice < 6 ? talk.send(conversation::patient) : talk.receive(conversation::patient);
}

void player::finish_teamwork() {
  if (team_)
    team_->go_on();
}

void player::check_order() const {
  for (const auto& [peer, each] : conversations_)
    each.check_order();
  EXPECT_TRUE(leaving || told_it_is_out_ == core().expelled()) << name_of(id_);
}

void player::quiesce(detail::duration leave) {
  quiesced = true;
  operations_.track("quiesce", node_.quiesce(leave), [](const auto&) {});
}

void player::resume() {
  quiesced = false;
  operations_.track("resume", node_.resume(), [](const auto&) {});
}

void player::leave() {
  leaving = true;
  core().begin_stop();
}

} // namespace tutti::test
