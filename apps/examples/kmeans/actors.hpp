#pragma once

// The actors of one rank. None of them ever blocks.

#include "clustering.hpp"

#include <tutti/tutti.hpp>

#include <caf/all.hpp>

#include <algorithm>
#include <cstdio>
#include <future>
#include <map>

CAF_BEGIN_TYPE_ID_BLOCK(kmeans_types, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(kmeans_types, (std::vector<double>))
CAF_END_TYPE_ID_BLOCK(kmeans_types)

namespace kmeans {

struct solution {
  point_list centres;
  tally total;
  int iterations;
  bool settled;
};

using outcome = tl::expected<solution, std::string>;

/// The centres with which each of the latest iterations began. After a death, ranks may be one
/// iteration apart, and all go on from the earlier.
using centre_history = std::map<int, point_list>;

/// Holds some points, and answers the centres with the tally of those points.
class worker : public caf::event_based_actor {
public:
  /// `earlier` has the centres of the iteration before its first, if there was one.
  worker(caf::actor_config& config, point_list points, point_list earlier)
      : caf::event_based_actor(config), points_(std::move(points)), earlier_(std::move(earlier)) {}

  caf::behavior make_behavior() override {
    if (earlier_.size() != 0)
      assign(points_, earlier_, labels_); // to tell which points move
    return {[this](const std::vector<double>& centres) {
      return assign(points_, {points_.dimensions, centres}, labels_).values;
    }};
  }

private:
  point_list points_;
  point_list earlier_;
  std::vector<std::uint32_t> labels_;
};

/// Repeats: ask the workers, add up their tallies, sum those over all ranks, move the centres.
/// Every rank gets the same sum, so all stop in the same iteration.
class coordinator : public caf::event_based_actor {
public:
  coordinator(caf::actor_config& config, tutti::communicator world, std::vector<caf::actor> workers,
              centre_history* history, std::promise<outcome> done)
      : caf::event_based_actor(config), world_(std::move(world)), workers_(std::move(workers)),
        history_(*history), centres_(history->rbegin()->second), done_(std::move(done)),
        iteration_(history->rbegin()->first) {}

  caf::behavior make_behavior() override {
    return {[this](caf::ok_atom) { ask_workers(); }};
  }

private:
  static constexpr int most_iterations = 300;
  static constexpr double settled_share = 1e-6; ///< Of the points, those that may still move.

  void ask_workers() {
    answers_.assign(workers_.size(), {});
    for (std::size_t i = 0; i < workers_.size(); ++i)
      request(workers_[i], caf::infinite, centres_.values)
          .then(
              [this, i](std::vector<double>& answer) {
                answers_[i] = std::move(answer);
                if (std::ranges::none_of(answers_, &std::vector<double>::empty))
                  combine();
              },
              [this](const caf::error& why) {
                finish(tl::unexpected{"a worker failed: " + to_string(why)});
              });
  }

  void combine() {
    // In the workers' order and not that of their answers, so that every run rounds alike.
    auto mine = tally::zero(centres_).values;
    for (const auto& answer : answers_)
      std::ranges::transform(mine, answer, mine.begin(), std::plus{});
    world_.allreduce(std::move(mine), tutti::sum)
        .then(
            this,
            [this](std::vector<double>& total) {
              advance({centres_.dimensions, std::move(total)});
            },
            [this](const tutti::error& why) { finish(tl::unexpected{why.message()}); });
  }

  void advance(tally total) {
    recentre(centres_, total);
    double points = 0;
    for (std::size_t cluster = 0; cluster < centres_.size(); ++cluster)
      points += total.size(cluster);
    if (world_.rank() == 0) {
      std::printf("iteration %3d: %9.0f points moved, mean squared distance %.7g\n", iteration_,
                  total.moved(), total.squared_distance() / points);
      std::fflush(stdout);
    }
    const bool settled = total.moved() <= settled_share * points;
    if (settled || iteration_ == most_iterations)
      return finish(solution{centres_, std::move(total), iteration_, settled});
    history_[++iteration_] = centres_;
    history_.erase(iteration_ - 3);
    ask_workers();
  }

  void finish(outcome result) {
    workers_.clear(); // an actor that nobody refers to ends
    done_.set_value(std::move(result));
    quit();
  }

  tutti::communicator world_;
  std::vector<caf::actor> workers_;
  /// The coordinator owns this until it sets `done_`.
  centre_history& history_;
  point_list centres_;
  std::promise<outcome> done_;
  std::vector<std::vector<double>> answers_;
  int iteration_;
};

/// Clusters `data`, of which each rank of `world` takes a share, from the last iteration that all
/// have begun. Blocks the calling thread only.
inline outcome cluster(caf::actor_system& system, const tutti::communicator& world,
                       const data_set& data, centre_history& history) {
  const auto begun = world.allreduce(std::vector{history.rbegin()->first}, tutti::min).wait();
  if (!begun)
    return tl::unexpected{begun.error().message()};
  const int iteration = begun->front();
  history.erase(iteration + 1);
  const auto earlier = iteration > 1 ? history.at(iteration - 1) : point_list{};

  constexpr std::size_t workers_per_rank = 4;
  const auto first = workers_per_rank * world.rank().value();
  std::vector<caf::actor> workers;
  for (auto part = first; part < first + workers_per_rank; ++part)
    workers.push_back(
        system.spawn<worker>(data.part(part, workers_per_rank * world.size()), earlier));

  std::promise<outcome> done;
  auto result = done.get_future();
  const auto leader =
      system.spawn<coordinator>(world, std::move(workers), &history, std::move(done));
  caf::anon_send(leader, caf::ok_atom_v);
  return result.get();
}

} // namespace kmeans
