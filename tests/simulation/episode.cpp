#include "simulation/episode.hpp"

#include "actors/membership/membership.hpp"

namespace tutti::test {

namespace {

using namespace std::chrono_literals;

constexpr detail::duration storm = 60ms;
constexpr detail::duration longest_calm = 2s;

detail::sim::conditions random_weather(dice& luck) {
  return {.seed = luck.below(1 << 30),
          .max_delay = luck.up_to(300us),
          .no_resource = static_cast<double>(luck.below(20)) / 100,
          .depth = 8 + luck.below(56),
          .first_retry = 800us,
          .first_dial_retry = 4ms,
          .max_drift = 0.01};
}

} // namespace

episode::episode(std::uint64_t seed, std::shared_ptr<caf::actor_system> system,
                 episode_counts& counts, options chosen)
    : luck_(seed), system_(std::move(system)), counts_(counts), options_(chosen),
      network_(time_, random_weather(luck_)) {
  values_.size = 3 + static_cast<int>(luck_.below(4));
  values_.eager_limit = byte_count{std::uint64_t{2048} << luck_.below(4)};
  values_.slab_count = 1;
  values_.slab_size = byte_count{128 << 10};
  values_.fragment_size = byte_count{8 << 10};
  values_.bank_size = byte_count{64 << 10};
  values_.liveness_timeout = liveness;
  values_.connect_timeout = values_.stop_timeout = values_.start_timeout = 4 * liveness;
  values_.require_majority = !luck_.one_in(6);
  found();
}

void episode::found() {
  const auto hosts = luck_.one_in(2) ? static_cast<std::size_t>(values_.size) : 1 + luck_.below(3);
  std::vector<detail::poller_assembly::parts> all(values_.size);
  detail::directory peers;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto place = detail::process_at(i);
    all[i] = {values_, nullptr, detail::engine::make(network_.clock_of(place), {}).value(),
              detail::credentials_for(place, 1, values_, "secret")};
    all[i].transports.push_back(network_.open(*all[i].context->loop, place));
    if (hosts < all.size())
      all[i].transports.push_back(network_.open_local(*all[i].context->loop, place));
    const auto home = std::to_string(i % hosts);
    peers.add_initial_rank(detail::host_id_of(home), home,
                           detail::directory::card(all[i].transports));
  }
  for (auto& parts : all) {
    parts.peers = peers;
    add_player(parts.self.hello.from, [&](std::shared_ptr<caf::actor_system> system) {
      parts.system = std::move(system);
      return std::make_shared<detail::poller_assembly>(std::move(parts));
    });
  }
  if (options_.narrate)
    std::cout << values_.size << " ranks on " << hosts << " hosts, majority rule "
              << values_.require_majority << '\n';
}

player& episode::add_player(detail::process_id place, const player::maker& make) {
  auto actors = with_actors_
                    ? std::make_unique<detail::stepped_system>(luck_.below(1 << 30), nullptr)
                    : nullptr;
  return players_.emplace_back(std::move(actors), system_, make, place);
}

episode::~episode() {
  ending_ = true;
  network_.heal_all();
  newcomers_.clear();
  for (player& each : players_)
    each.core().begin_stop();
  const auto stopped = [](player& each) { return each.core().stopped(); };
  for (int i = 0; !std::ranges::all_of(players_, stopped); ++i) {
    if (i == 100'000) {
      ADD_FAILURE() << "a node does not stop";
      std::abort();
    }
    time_.advance(i < 10 ? 300us : 5ms);
    for (player& each : players_)
      each.step();
  }
  for (player& each : players_) {
    // A callback may start an operation, which then fails at once.
    for (int i = 0; i < 4; ++i)
      each.step();
    EXPECT_TRUE(each.operations().idle())
        << name_of(each.id()) << " has stopped, but not ended" << each.operations().open();
    counts_.events["operations"] += each.operations().size();
    counts_.history = counts_.history * 31 + each.operations().history();
  }
}

void episode::run() {
  for (auto faults = options_.only_bad_links ? 1 : luck_.below(5); faults > 0; --faults)
    after(luck_.up_to(storm), [this] { strike(); });
  for (const auto end = time_.now() + storm; time_.now() < end;) {
    step(100us);
    for (player& each : players_)
      if (!each.crashed && each.frozen_until <= time_.now() && luck_.one_in(10))
        each.act(luck_);
    if (luck_.one_in(60))
      check_budgets();
  }
  while (!agenda_.empty() || !newcomers_.empty())
    step(200us);

  // The calm has to last, as a verdict may be on its way.
  const auto limit = time_.now() + longest_calm;
  std::string trouble;
  for (auto calm_since = time_.now();
       time_.now() < std::min(calm_since + liveness * 3 / 2, limit);) {
    for (int i = 0; i < 8; ++i)
      step(250us);
    if (trouble = unrest(); !trouble.empty())
      calm_since = time_.now();
  }
  ASSERT_EQ(trouble, "");
  check_outcome();
}

void episode::step(detail::duration elapsed) {
  time_.advance(elapsed);
  while (!agenda_.empty() && agenda_.begin()->first <= time_.now())
    agenda_.extract(agenda_.begin()).mapped()();
  for (player& each : players_)
    if (!each.crashed && each.frozen_until <= time_.now()) {
      each.step();
      if (options_.one_verdict_for_all)
        declare_the_silent_dead(each);
    }
  check_leases();
  newcomers_.remove_if([this](newcomer& each) {
    each.context->loop->look_around_soon();
    each.context->threads->try_step();
    if (!each.asking->ended())
      return false;
    auto pass = each.asking->take();
    each.asking.reset();
    if (!pass) {
      note("turned away", pass.error().message());
      return true;
    }
    const player& made = add_player(each.place, [&](std::shared_ptr<caf::actor_system> system) {
      return detail::make_node(each.values, std::move(system), each.context, std::move(*pass));
    });
    note(made.id().incarnation > 0 ? "restarts" : "joins", name_of(made.id()));
    return true;
  });
}

void episode::declare_the_silent_dead(player& judge) {
  judge.core().visit([&core = judge.core()] {
    for (const detail::complaint& each : core.members().complaints())
      if (each.silent_beats >= detail::timing::beats_per_timeout && !core.expelled())
        core.members().condemn(each.link.to, {errc::peer_died, "peer died (it is silent)"});
  });
}

void episode::after(detail::duration delay, std::function<void()> event) {
  agenda_.emplace(time_.now() + delay, std::move(event));
}

void episode::note(const std::string& event, const std::string& detail) {
  ++counts_.events[event];
  if (options_.narrate)
    std::cout << time_.now().time_since_epoch() / 1us << " us: " << event << ' ' << detail << '\n';
}

std::vector<player*> episode::survivors() {
  std::vector<player*> all;
  for (player& each : players_)
    if (each.survives())
      all.push_back(&each);
  return all;
}

} // namespace tutti::test
