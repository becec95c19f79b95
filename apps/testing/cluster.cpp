#include "apps/testing/simulation.hpp"

#include <tutti/testing/cluster.hpp>

#include <fmt/core.h>

#include <numeric>
#include <set>
#include <stdexcept>

namespace tutti::testing {

namespace {

detail::sim::cut_kind kind_of(packets effect) {
  return effect == packets::rejected ? detail::sim::cut_kind::reject : detail::sim::cut_kind::drop;
}

// Long enough for the end that notices first to call again before the other has noticed.
constexpr std::chrono::milliseconds reset_lag{10};

} // namespace

struct cluster::state {
  state(int nodes, std::uint64_t first_seed, const options& chosen)
      : seed(first_seed), configure(chosen.configure), indices(nodes),
        job(nodes, {.seed = seed, .max_delay = chosen.jitter, .min_delay = chosen.latency},
            detail::config::of(chosen.settings), {}, [&](int rank) {
              return std::make_unique<detail::stepped_system>(seed * nodes + rank, configure);
            }) {
    std::iota(indices.begin(), indices.end(), 0);
  }

  std::unique_ptr<detail::stepped_system> next_system() {
    return std::make_unique<detail::stepped_system>(~seed + (++later_systems << 32), configure);
  }

  tutti::node& join(int rank, std::optional<int> like) {
    const auto index = job.join(next_system(), rank, like);
    if (!index)
      throw std::runtime_error{index.error().message()};
    tutti::node& made = job.node(*index);
    indices.resize(std::max<std::size_t>(indices.size(), made.rank().value() + 1));
    indices[made.rank().value()] = *index;
    return made;
  }

  void kill(int index) {
    job.freeze(index);
    killed.insert(index);
    job.crash(index);
  }

  void resume(int index) {
    if (!killed.contains(index))
      job.thaw(index);
  }

  std::uint64_t seed;
  std::uint64_t later_systems = 0;
  std::function<void(caf::actor_system_config&)> configure;
  /// For each rank, the simulation's index of its latest node.
  std::vector<int> indices;
  detail::simulation job;
  std::set<int> killed;
  bool hung = false;
};

cluster::cluster(int nodes, std::uint64_t seed, const options& chosen) {
  if (nodes < 1)
    throw std::invalid_argument{"a cluster needs at least one node"};
  if (chosen.latency.count() < 0 || chosen.jitter.count() < 0 || chosen.wait_limit.count() <= 0)
    throw std::invalid_argument{"latency and jitter cannot be negative, nor wait_limit zero"};
  state_ = std::make_unique<state>(nodes, seed, chosen);
  state_->job.step_during_waits(chosen.wait_limit, [this] { state_->hung = true; });
}

cluster::~cluster() {
  // The handlers would hear of the nodes that stop, but what they captured in the test is gone.
  for (int i = 0; i < state_->job.size(); ++i)
    state_->job.node(i).on_membership({});
}

int cluster::index_of(rank given) const {
  if (given.value() < 0 || given.value() >= size())
    throw std::out_of_range{
        fmt::format("there is no rank {}; the ranks are 0 to {}", given.value(), size() - 1)};
  return state_->indices[given.value()];
}

int cluster::index_of(const client& given) const {
  for (int i = 0; i < state_->job.size(); ++i)
    if (&state_->job.node(i).system() == &given.system())
      return i;
  throw std::out_of_range{"that client is not of this cluster"};
}

std::vector<int> cluster::indices_of(const std::vector<rank>& given) const {
  std::vector<int> indices(given.size());
  std::ranges::transform(given, indices.begin(), [this](rank each) { return index_of(each); });
  return indices;
}

int cluster::size() const {
  return static_cast<int>(state_->indices.size());
}

node& cluster::restart(rank again) {
  kill(again);
  return state_->join(again.value(), index_of(again));
}

node& cluster::add() {
  return state_->join(detail::config::any_rank, std::nullopt);
}

result<void> cluster::drain(rank leaver) {
  auto drained = tutti::cluster::of(node(leaver)).drain().wait();
  state_->job.run_until([&] { return state_->job.core(index_of(leaver)).stopped(); },
                        detail::duration::max());
  return drained;
}

result<client> cluster::connect(const client_options& chosen) {
  return state_->job.connect(state_->next_system(), chosen);
}

node& cluster::node(rank of) {
  return state_->job.node(index_of(of));
}

const communicator& cluster::world(rank of) {
  return state_->job[index_of(of)];
}

std::chrono::nanoseconds cluster::now() const {
  return state_->job.now().time_since_epoch();
}

void cluster::run_for(std::chrono::nanoseconds time) {
  state_->job.pass(time);
}

bool cluster::run_until(const std::function<bool()>& done, std::chrono::nanoseconds limit) {
  return state_->job.run_until([&] { return done(); }, limit);
}

bool cluster::hung() const {
  return state_->hung;
}

void cluster::kill(rank victim) {
  state_->kill(index_of(victim));
}

void cluster::pause(rank victim) {
  state_->job.freeze(index_of(victim));
}

void cluster::resume(rank victim) {
  state_->resume(index_of(victim));
}

void cluster::kill(const client& victim) {
  state_->kill(index_of(victim));
}

void cluster::pause(const client& victim) {
  state_->job.freeze(index_of(victim));
}

void cluster::resume(const client& victim) {
  state_->resume(index_of(victim));
}

void cluster::partition(const std::vector<rank>& side, packets effect) {
  const auto inside = indices_of(side);
  std::vector<int> outside;
  for (const int i : state_->indices)
    if (std::ranges::count(inside, i) == 0)
      outside.push_back(i);
  state_->job.cut(inside, outside, kind_of(effect));
}

void cluster::cut(const std::vector<rank>& one, const std::vector<rank>& other, packets effect) {
  state_->job.cut(indices_of(one), indices_of(other), kind_of(effect));
}

void cluster::cut_one_way(const std::vector<rank>& from, const std::vector<rank>& to,
                          packets effect) {
  state_->job.cut_one_way(indices_of(from), indices_of(to), kind_of(effect));
}

void cluster::flap(const std::vector<rank>& one, const std::vector<rank>& other,
                   std::chrono::nanoseconds down, std::chrono::nanoseconds up, packets effect) {
  if (down.count() <= 0 || up.count() <= 0)
    throw std::invalid_argument{"a flapping link must be down and up for a positive time"};
  state_->job.flap(indices_of(one), indices_of(other), down, up, kind_of(effect));
}

void cluster::delay(const std::vector<rank>& from, const std::vector<rank>& to,
                    std::chrono::nanoseconds extra, std::chrono::nanoseconds jitter) {
  if (extra.count() < 0 || jitter.count() < 0)
    throw std::invalid_argument{"a delay and its jitter cannot be negative"};
  state_->job.delay(indices_of(from), indices_of(to), extra, jitter);
}

void cluster::reset(const std::vector<rank>& one, const std::vector<rank>& other) {
  state_->job.reset(indices_of(one), indices_of(other), reset_lag);
}

void cluster::heal() {
  state_->job.heal();
}

} // namespace tutti::testing
