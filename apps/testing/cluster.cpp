#include "apps/testing/simulation.hpp"

#include <tutti/testing/cluster.hpp>

#include <fmt/core.h>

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
  state(int nodes, std::uint64_t seed, const options& chosen)
      : job(nodes, {.seed = seed, .max_delay = chosen.jitter, .min_delay = chosen.latency},
            detail::config::of(chosen.settings), {}, [&](int rank) {
              return std::make_unique<detail::stepped_system>(seed * nodes + rank,
                                                              chosen.configure);
            }) {}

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
  for (int i = 0; i < size(); ++i)
    node(i).on_membership({});
}

int cluster::index_of(rank given) const {
  if (given.value() < 0 || given.value() >= size())
    throw std::out_of_range{
        fmt::format("there is no rank {}; the ranks are 0 to {}", given.value(), size() - 1)};
  return given.value();
}

std::vector<int> cluster::indices_of(const std::vector<rank>& given) const {
  std::vector<int> indices(given.size());
  std::ranges::transform(given, indices.begin(), [this](rank each) { return index_of(each); });
  return indices;
}

int cluster::size() const {
  return state_->job.size();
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
  pause(victim);
  state_->killed.insert(victim.value());
  state_->job.crash(victim.value());
}

void cluster::pause(rank victim) {
  state_->job.freeze(index_of(victim));
}

void cluster::resume(rank victim) {
  if (!state_->killed.contains(index_of(victim)))
    state_->job.thaw(victim.value());
}

void cluster::partition(const std::vector<rank>& side, packets effect) {
  const auto inside = indices_of(side);
  std::vector<int> outside;
  for (int i = 0; i < size(); ++i)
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
