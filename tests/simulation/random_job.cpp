#include "simulation/random_job.hpp"

#include "actors/membership/membership.hpp"

namespace tutti::test {

namespace {

using namespace std::chrono_literals;

constexpr detail::duration fault_phase = 60ms;
constexpr detail::duration longest_settling = 2s;

detail::sim::conditions random_conditions(seeded_random& random) {
  return {.seed = random.below(1 << 30),
          .max_delay = random.up_to(300us),
          .no_resource = static_cast<double>(random.below(20)) / 100,
          .depth = 8 + random.below(56),
          .first_retry = 800us,
          .first_dial_retry = 4ms,
          .max_drift = 0.01};
}

} // namespace

random_job::random_job(std::uint64_t seed, std::shared_ptr<caf::actor_system> system,
                       job_counts& counts, options chosen)
    : random_(seed), system_(std::move(system)), counts_(counts), options_(chosen),
      network_(time_, random_conditions(random_)) {
  values_.size = 3 + static_cast<int>(random_.below(4));
  values_.eager_limit = byte_count{std::uint64_t{2048} << random_.below(4)};
  values_.slab_count = 1;
  values_.slab_size = byte_count{128 << 10};
  values_.fragment_size = byte_count{8 << 10};
  values_.bank_size = byte_count{64 << 10};
  values_.liveness_timeout = liveness;
  values_.connect_timeout = values_.stop_timeout = values_.start_timeout = 4 * liveness;
  values_.require_majority = !random_.one_in(6) || options_.entities;
  start_initial_ranks();
}

void random_job::start_initial_ranks() {
  const auto hosts =
      random_.one_in(2) ? static_cast<std::size_t>(values_.size) : 1 + random_.below(3);
  std::vector<detail::poller_assembly::parts> all(values_.size);
  detail::directory peers;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto place = detail::process_at(i);
    all[i] = {values_, nullptr, detail::progress_engine::make(network_.clock_of(place), {}).value(),
              detail::credentials_for(place, 1, values_, "secret")};
    all[i].transports.push_back(network_.open(*all[i].progress->loop, place));
    if (hosts < all.size())
      all[i].transports.push_back(network_.open_local(*all[i].progress->loop, place));
    const auto host_name = std::to_string(i % hosts);
    peers.add_initial_rank(detail::host_id_of(host_name), host_name,
                           detail::directory::address_record(all[i].transports));
  }
  for (auto& parts : all) {
    parts.peers = peers;
    add_process(parts.self.hello.from, [&](std::shared_ptr<caf::actor_system> system) {
      parts.system = std::move(system);
      return std::make_shared<detail::poller_assembly>(std::move(parts));
    });
  }
  if (options_.narrate)
    std::cout << values_.size << " ranks on " << hosts << " hosts, majority rule "
              << values_.require_majority << '\n';
}

sim_process& random_job::add_process(detail::process_id place, const sim_process::maker& make) {
  auto actors = with_actors_
                    ? std::make_unique<detail::stepped_system>(random_.below(1 << 30), nullptr)
                    : nullptr;
  return processes_.emplace_back(std::move(actors), system_, make, place,
                                 options_.entities ? &ledger_ : nullptr);
}

random_job::~random_job() {
  ending_ = true;
  network_.heal_all();
  newcomers_.clear();
  for (sim_process& each : processes_)
    each.core().begin_stop();
  const auto stopped = [](sim_process& each) { return each.core().stopped(); };
  for (int i = 0; !std::ranges::all_of(processes_, stopped); ++i) {
    if (i == 100'000) {
      ADD_FAILURE() << "a node does not stop";
      std::abort();
    }
    time_.advance(i < 10 ? 300us : 5ms);
    for (sim_process& each : processes_)
      each.step();
  }
  for (sim_process& each : processes_) {
    // A callback may start an operation, which then fails at once.
    for (int i = 0; i < 4; ++i)
      each.step();
    EXPECT_TRUE(each.operations().idle())
        << name_of(each.id()) << " has stopped, but not ended" << each.operations().open();
    counts_.events["operations"] += each.operations().size();
    counts_.history = counts_.history * 31 + each.operations().history();
  }
}

void random_job::run() {
  for (auto faults = options_.only_bad_links ? 1 : random_.below(5); faults > 0; --faults)
    after(random_.up_to(fault_phase), [this] { inject_fault(); });
  for (const auto end = time_.now() + fault_phase; time_.now() < end;) {
    step(100us);
    for (sim_process& each : processes_)
      if (!each.crashed && each.frozen_until <= time_.now() && random_.one_in(10))
        each.act(random_);
    if (random_.one_in(60))
      check_budgets();
  }
  while (!events_.empty() || !newcomers_.empty())
    step(200us);

  // The job must stay settled for a while, as a removal may be on its way.
  const auto limit = time_.now() + longest_settling;
  std::string trouble;
  for (auto settled_since = time_.now();
       time_.now() < std::min(settled_since + liveness * 3 / 2, limit);) {
    for (int i = 0; i < 8; ++i)
      step(250us);
    if (trouble = unsettled(); !trouble.empty())
      settled_since = time_.now();
  }
  ASSERT_EQ(trouble, "");
  if (options_.entities)
    return check_entities();
  check_outcome();
}

void random_job::step(detail::duration elapsed) {
  time_.advance(elapsed);
  while (!events_.empty() && events_.begin()->first <= time_.now())
    events_.extract(events_.begin()).mapped()();
  for (sim_process& each : processes_)
    if (!each.crashed && each.frozen_until <= time_.now()) {
      each.step();
      if (options_.one_verdict_for_all)
        declare_the_silent_dead(each);
    }
  check_leases();
  ledger_.check_owners();
  newcomers_.remove_if([this](newcomer& each) {
    each.progress->loop->check_events_soon();
    each.progress->threads->try_step();
    if (!each.asking->ended())
      return false;
    auto pass = each.asking->take();
    each.asking.reset();
    if (!pass) {
      note("turned away", pass.error().message());
      return true;
    }
    const sim_process& made =
        add_process(each.place, [&](std::shared_ptr<caf::actor_system> system) {
          return detail::make_node(each.values, std::move(system), each.progress, std::move(*pass));
        });
    note(made.id().incarnation > 0 ? "restarts" : "joins", name_of(made.id()));
    return true;
  });
}

void random_job::declare_the_silent_dead(sim_process& observer) {
  observer.core().run_locked([&core = observer.core()] {
    for (const detail::complaint& each : core.members().complaints())
      if (each.silent_beats >= detail::timing::beats_per_timeout && !core.expelled())
        core.members().declare_dead(each.link.to, {errc::peer_died, "peer died (it is silent)"});
  });
}

void random_job::after(detail::duration delay, std::function<void()> event) {
  events_.emplace(time_.now() + delay, std::move(event));
}

void random_job::note(const std::string& event, const std::string& detail) {
  ++counts_.events[event];
  if (options_.narrate)
    std::cout << time_.now().time_since_epoch() / 1us << " us: " << event << ' ' << detail << '\n';
}

std::vector<sim_process*> random_job::survivors() {
  std::vector<sim_process*> all;
  for (sim_process& each : processes_)
    if (each.survives())
      all.push_back(&each);
  return all;
}

} // namespace tutti::test
