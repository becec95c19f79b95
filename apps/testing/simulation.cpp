#include "apps/testing/simulation.hpp"

#include "actors/caf/own_system.hpp"
#include "actors/node/start_client.hpp"
#include "actors/node/start_node.hpp"

#include <algorithm>

namespace tutti::detail {

/// A poller that the simulation steps. As the poller's first source, this object sees each step,
/// and is armed only after a step that found no work.
class simulation::stepped_poller final : public source {
public:
  stepped_poller(simulation& whole, const sim::drifting_clock& time,
                 std::unique_ptr<stepped_system> system)
      : actors(std::move(system)), progress(progress_engine::make(time, {}).value()), whole_(whole),
        time_(time) {
    progress->loop->add(*this);
  }

  ~stepped_poller() override { progress->loop->remove(*this); }

  /// Returns whether there was work.
  bool step_poller() {
    progress->loop->check_events_soon();
    in_our_step_ = true;
    polled_ = idle_ = false;
    progress->threads->wait_until([this] { return polled_; });
    in_our_step_ = false;
    return !std::exchange(idle_, false);
  }

  bool step_actors() { return actors && actors->step(time_.now()); }

  /// In true time.
  time_point next_timer() const {
    const auto first = progress->loop->next_timer();
    return time_.true_time_of(actors && !frozen ? std::min(first, actors->next_timer()) : first);
  }

  std::unique_ptr<stepped_system> actors;
  std::shared_ptr<progress_engine> progress;
  bool frozen = false;

private:
  bool poll() override {
    polled_ = true;
    if (!in_our_step_ && whole_.on_hang_ && whole_.waiter_ == nullptr) {
      whole_.waiter_ = this;
      whole_.turn_for_waiter(!std::exchange(idle_, false));
      whole_.waiter_ = nullptr;
      progress->loop->check_events_soon();
    }
    return false;
  }

  bool arm() override {
    idle_ = true;
    return false;
  }

  simulation& whole_;
  const sim::drifting_clock& time_;
  bool in_our_step_ = false;
  bool polled_ = false;
  bool idle_ = false;
};

simulation::simulation(int ranks, sim::conditions conditions, const config& values,
                       std::string_view hosts, const system_maker& make_system)
    : ranks_(ranks), pollers_(std::max(values.pollers, 1)), hosts_(hosts), values_(values),
      network_(time_, conditions), longest_flight_(conditions.min_delay + conditions.max_delay) {
  const auto common_system = make_system ? nullptr : make_actor_system();
  std::vector<poller_assembly::parts> all(ranks);
  directory peers;
  for (int i = 0; i < ranks; ++i) {
    const auto place = static_cast<process_id>(i);
    const stepped_poller& own = *stepped_.emplace_back(std::make_unique<stepped_poller>(
        *this, clock_of(i), make_system ? make_system(i) : nullptr));
    all[i] = {values, common_system, own.progress, {{.from = place}, "s"}};
    if (own.actors)
      all[i].system = {&own.actors->get(), [](caf::actor_system*) {}};
    all[i].transports = open_transports(i, 0);
    std::string record = directory::address_record(all[i].transports);
    for (int further = 1; further < pollers_; ++further) {
      auto& parts = all[i].further.emplace_back();
      parts.progress =
          stepped_.emplace_back(std::make_unique<stepped_poller>(*this, clock_of(i), nullptr))
              ->progress;
      parts.transports = open_transports(i, further);
      record += directory::further_address_record(parts.transports);
    }
    const std::string host = hosts.empty() ? "sim" : std::string{hosts[i]};
    peers.add_initial_rank(host_id_of(hosts.empty() ? std::to_string(i) : host), host,
                           std::move(record));
  }
  for (auto& parts : all) {
    parts.peers = peers;
    members_.push_back(size());
    add_node(std::make_shared<poller_assembly>(std::move(parts)));
  }
}

void simulation::add_node(std::shared_ptr<poller_assembly> assembly) {
  assembly->open_client_port = [this, place = client_port_of(size())](poller& loop) {
    return network_.open(loop, place);
  };
  worlds_.push_back(communicator::world(nodes_.emplace_back(std::move(assembly))));
}

simulation::stepped_poller& simulation::add_poller(std::unique_ptr<stepped_system> system,
                                                   std::optional<int> like) {
  if (pollers_ != 1)
    throw std::invalid_argument{
        "only a simulated job of one poller a node can get new nodes or clients"};
  ++additions_;
  later_places_.push_back(
      process_at(like ? index_of(place_of(*like, 0)) : ranks_ + additions_, 2 * additions_));
  return *stepped_.emplace_back(
      std::make_unique<stepped_poller>(*this, clock_of(size()), std::move(system)));
}

result<int> simulation::join(std::unique_ptr<stepped_system> system, int rank,
                             std::optional<int> like) {
  stepped_poller& own = add_poller(std::move(system), like);
  config values = values_;
  values.rank = rank;
  values.size = ranks_;
  join_client::candidates leads;
  for (const int each : members_)
    if (!core(each).stopped())
      leads.routes.push_back({"sim", std::to_string(number_of(place_of(each, 0)))});
  const auto host = "new" + std::to_string(additions_);
  auto asking = join_client::make({.owner = *own.progress->loop,
                                   .values = values,
                                   .secret = "s",
                                   .transports = open_transports(size(), 0),
                                   .host = host_id_of(host),
                                   .host_name = host,
                                   .look = [leads] { return leads; }});
  run_until([&] { return asking->ended(); }, duration::max());
  auto joined = asking->take();
  asking.reset();
  if (!joined) {
    stepped_.pop_back();
    later_places_.pop_back();
    return tl::unexpected{joined.error()};
  }
  // The initial ranks' greetings have no settings.
  joined->self.hello = {.from = joined->self.hello.from};
  members_.push_back(size());
  add_node(make_node(values, {&own.actors->get(), [](caf::actor_system*) {}}, own.progress,
                     std::move(*joined)));
  return members_.back();
}

result<client> simulation::connect(std::unique_ptr<stepped_system> system,
                                   const client_options& options) {
  const auto secret = client_secret(options.secret, options.secret_file);
  if (!secret)
    return tl::unexpected{secret.error()};
  const stepped_poller& own = add_poller(std::move(system), std::nullopt);
  poller_assembly::parts alone{{}, {&own.actors->get(), [](caf::actor_system*) {}}, own.progress};
  alone.peers.add_initial_rank(host_id_of("client"), "client", {});
  const process_id place = place_of(size(), 0);
  add_node(std::make_shared<poller_assembly>(std::move(alone)));
  const auto look = [this] {
    resolver::resolution ports{.failures = {"no member runs"}};
    for (const int each : members_)
      if (!core(each).stopped())
        ports.routes.push_back(std::to_string(number_of(client_port_of(each))));
    return ports;
  };
  auto made = start_client({&nodes_.back(), [](tutti::node*) {}}, options,
                           {[this, place](poller& loop) { return network_.open(loop, place); },
                            look, *secret, clients_++});
  if (!made)
    core(size() - 1).begin_stop();
  return made;
}

std::vector<std::unique_ptr<transport>> simulation::open_transports(int index, int poller_index) {
  poller& loop = *stepped_[index * pollers_ + poller_index]->progress->loop;
  std::vector<std::unique_ptr<transport>> transports;
  transports.push_back(network_.open(loop, place_of(index, poller_index)));
  if (!hosts_.empty() && index < ranks_ && std::ranges::count(hosts_, hosts_[index]) > 1)
    transports.push_back(network_.open_local(loop, place_of(index, poller_index)));
  return transports;
}

simulation::~simulation() {
  on_hang_ = nullptr;
  const auto kill_actors = [this] {
    for (const auto& each : stepped_)
      if (each->actors)
        each->actors->kill_actors();
  };
  kill_actors();
  for (int i = 0; i < size(); ++i) {
    core(i).begin_stop();
    thaw(i);
  }
  for (int i = 0; i < size(); ++i)
    run_until([&] { return std::ranges::all_of(core(i).pollers(), &node_context::stopped); },
              duration::max());
  // Pinned actors have gone over to the scheduler by now.
  kill_actors();
}

void simulation::freeze(int index) {
  for (int each = 0; each < pollers_; ++each)
    stepped_[index * pollers_ + each]->frozen = true;
}

void simulation::thaw(int index) {
  for (int each = 0; each < pollers_; ++each)
    stepped_[index * pollers_ + each]->frozen = false;
}

std::vector<process_id> simulation::places_of(int index) const {
  std::vector<process_id> all;
  for (int poller_index = 0; poller_index < pollers_; ++poller_index)
    all.push_back(place_of(index, poller_index));
  all.push_back(client_port_of(index));
  return all;
}

void simulation::crash(int index) {
  for (const process_id place : places_of(index))
    network_.crash(place);
}

void simulation::kill(int index) {
  freeze(index);
  for (const process_id place : places_of(index))
    network_.kill(place);
}

void simulation::vanish(int index) {
  for (int each = 0; each < size(); ++each) {
    if (!share_a_host(each, index))
      continue;
    freeze(each);
    for (const process_id place : places_of(each))
      network_.vanish(place);
  }
}

void simulation::starve(int index, bool starved) {
  for (const process_id place : places_of(index))
    network_.starve(place, starved);
}

void simulation::for_links(const side& from, const side& to,
                           function_ref<void(process_id, process_id)> act) {
  for (const int a : from)
    for (const int b : to)
      for (int each = 0; each < pollers_ && !share_a_host(a, b); ++each)
        act(place_of(a, each), place_of(b, each));
}

void simulation::cut(const side& one, const side& other, sim::cut_kind kind) {
  for_links(one, other, [&](process_id a, process_id b) { network_.cut(a, b, kind); });
}

void simulation::cut_one_way(const side& from, const side& to, sim::cut_kind kind) {
  for_links(from, to, [&](process_id a, process_id b) { network_.cut_one_way(a, b, kind); });
}

void simulation::flap(const side& one, const side& other, duration down, duration up,
                      sim::cut_kind kind) {
  for_links(one, other, [&](process_id a, process_id b) { network_.flap(a, b, down, up, kind); });
}

void simulation::delay(const side& from, const side& to, duration extra, duration jitter) {
  for_links(from, to, [&](process_id a, process_id b) { network_.delay(a, b, extra, jitter); });
}

void simulation::reset(const side& one, const side& other, duration lag) {
  for_links(one, other, [&](process_id a, process_id b) { network_.reset(a, b, lag); });
}

void simulation::heal() {
  network_.heal_all();
}

void simulation::step(duration elapsed) {
  time_.advance(elapsed);
  for (const auto& each : stepped_) {
    if (each->frozen)
      continue;
    bool worked = each->step_actors();
    if (each.get() != waiter_)
      worked |= each->step_poller();
    if (worked)
      last_work_ = now();
  }
}

time_point simulation::next_timer() {
  auto first = network_.next_event();
  for (const auto& each : stepped_)
    if (!each->frozen || each.get() == waiter_)
      first = std::min(first, each->next_timer());
  return first;
}

void simulation::turn(time_point limit) {
  // Short beside a frame's flight, so that delays still decide the order of arrival.
  const duration stride = std::max<duration>(std::chrono::microseconds{5}, longest_flight_ / 16);
  const bool quiet = now() - last_work_ > longest_flight_;
  const auto due = std::max(next_timer(), now() + std::chrono::microseconds{1});
  step(std::min({due, limit, quiet ? due : now() + stride}) - now());
  // A thread that waits in a node fires that node's timers only after this turn, so the next turn
  // must not skip ahead.
  if (quiet)
    last_work_ = now();
}

bool simulation::run_until(function_ref<bool()> done, duration limit) {
  const auto end = now() + std::min(limit, time_point::max() - now());
  last_work_ = now();
  while (!done()) {
    if (now() >= end)
      return false;
    turn(end);
  }
  return true;
}

void simulation::pass(duration time) {
  run_until([] { return false; }, time);
}

void simulation::step_during_waits(duration limit, std::function<void()> on_hang) {
  wait_allowance_ = std::min(limit, duration::max() / 2);
  on_hang_ = std::move(on_hang);
}

void simulation::turn_for_waiter(bool waiter_worked) {
  const auto before = now();
  if (waiter_worked)
    last_work_ = before;
  const bool in_time = wait_allowance_ > duration::zero();
  turn(before + (in_time ? wait_allowance_ : std::chrono::seconds{1}));
  wait_allowance_ -= now() - before;
  if (in_time && wait_allowance_ <= duration::zero()) {
    on_hang_();
    for (int i = 0; i < size(); ++i)
      core(i).begin_stop();
  }
}

} // namespace tutti::detail
