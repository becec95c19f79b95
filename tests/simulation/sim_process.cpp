#include "simulation/sim_process.hpp"

namespace tutti::test {

namespace {

using change_kind = membership_change::kind;
using namespace std::chrono_literals;

} // namespace

sim_process::sim_process(std::unique_ptr<detail::stepped_system> actors,
                         std::shared_ptr<caf::actor_system> common, const maker& make,
                         detail::process_id place, entity_ledger* ledger)
    : actors_(std::move(actors)), place_(place),
      node_(make(actors_ ? std::shared_ptr<caf::actor_system>{&actors_->get(), [](auto*) {}}
                         : std::move(common))),
      id_{node_.rank(), node_.incarnation()} {
  if (ledger != nullptr)
    entities_.emplace(
        operations_, node_, *ledger,
        entity_ledger::owner{{}, name_of(id_), [this] { return !crashed && holds_a_lease(); }});
  else if (actors_)
    remote_.emplace(operations_, node_, id_);
  node_.set_handler({}, [this](rank source, std::span<const std::byte> payload) {
    const process author = message_traffic::author_of(payload);
    EXPECT_EQ(source, author.rank);
    with(author).on_active(payload);
  });
  node_.on_membership([this](const membership_change& change) { on_change(change); });
  if (is_initial() && !entities_)
    recovery_.emplace(operations_, communicator::world(node_));
}

sim_process::~sim_process() {
  if (actors_)
    actors_->kill_actors();
}

message_traffic& sim_process::with(process peer) {
  return traffic_.try_emplace(peer, operations_, id_, peer).first->second;
}

void sim_process::on_change(const membership_change& change) {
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
  if (change.who != id_ && !entities_)
    connect_to(change.who);
}

void sim_process::connect_to(process peer) {
  if (remote_)
    remote_->connect_to(peer);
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

std::vector<process> sim_process::view() const {
  std::vector<process> living;
  for (const auto& [who, last] : heard_)
    if (last == change_kind::joined)
      living.push_back(who);
  return living;
}

void sim_process::step() {
  core().loop().check_events_soon();
  core().threads().try_step();
  if (actors_)
    actors_->step(core().loop().now());
}

void sim_process::act(seeded_random& random) {
  if (entities_) {
    if (survives() && random.one_in(3))
      entities_->call(random.below(entity_traffic::keys), random.one_in(2));
    return;
  }
  if (recovery_ && random.one_in(8))
    recovery_->go_on();
  if (random.one_in(12))
    operations_.track("view", node_.view(), [this](const auto& agreed) {
      if (agreed)
        views_.push_back(*agreed);
    });
  const auto living = members();
  const process peer = living.empty() ? id_ : living[random.below(living.size())];
  if (peer == id_)
    return;
  if (remote_ && random.one_in(2))
    return remote_->request(peer);
  message_traffic& traffic = with(peer);
  const auto choice = random.below(8);
  if (choice == 0 || !traffic.is_open())
    return traffic.send_active(node_);
  if (choice == 1)
    return traffic.send(message_traffic::timed, within(random.up_to(8ms)));
  if (choice == 2)
    return traffic.receive(message_traffic::timed, within(random.up_to(16ms)));
  // A burst is more than the smallest pool holds.
  for (auto count = random.one_in(50) ? random.below(90) : 1; count > 0; --count)
    choice < 6 ? traffic.send(message_traffic::untimed) : traffic.receive(message_traffic::untimed);
}

void sim_process::finish_recovery() {
  if (recovery_)
    recovery_->go_on();
}

void sim_process::check_order() const {
  for (const auto& [peer, each] : traffic_)
    each.check_order();
  EXPECT_TRUE(leaving || told_it_is_out_ == core().expelled()) << name_of(id_);
}

void sim_process::quiesce(detail::duration leave) {
  quiesced = true;
  operations_.track("quiesce", node_.quiesce(leave), [](const auto&) {});
}

void sim_process::resume() {
  quiesced = false;
  operations_.track("resume", node_.resume(), [](const auto&) {});
}

void sim_process::leave(seeded_random& random) {
  leaving = true;
  entities_ && !random.one_in(3) ? entities_->drain() : core().begin_stop();
}

} // namespace tutti::test
