#include "clustering.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace kmeans {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// SplitMix64. It starts in no time, so each point has a stream of its own, whichever rank makes
/// it.
class random_stream {
public:
  random_stream(std::uint64_t seed, std::uint64_t stream) : state_(mix(mix(seed) + stream)) {}

  /// From 0 up to, but not including, 1.
  double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  std::size_t below(std::size_t bound) { return next() % bound; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(1 - uniform()));
    return radius * std::cos(2 * std::numbers::pi * uniform());
  }

private:
  static std::uint64_t mix(std::uint64_t bits) {
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }
  std::uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }

  std::uint64_t state_;
};

double squared_distance(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

point_list sample_of(const data_set& data, std::size_t count, random_stream& random) {
  if (data.size <= count)
    return data.part(0, 1);
  point_list sample{data.dimensions, std::vector<double>(count * data.dimensions)};
  for (std::size_t i = 0; i < count; ++i)
    data.fetch(random.below(data.size), {&sample.values[i * data.dimensions], data.dimensions});
  return sample;
}

/// Draws a point, the likelier the further it is from every centre so far.
std::size_t draw(const std::vector<double>& distances, double total, random_stream& random) {
  double left = random.uniform() * total;
  for (std::size_t i = 0; i < distances.size(); ++i)
    if ((left -= distances[i]) < 0)
      return i;
  return distances.size() - 1;
}

/// Picks each centre as the best of several draws.
point_list spread_centres(const point_list& sample, std::size_t clusters, random_stream& random) {
  constexpr int draws = 16;
  point_list centres{sample.dimensions};
  std::vector<double> distances(sample.size(), infinity);
  double total = infinity;
  while (centres.size() < clusters) {
    std::span<const double> best;
    double best_total = infinity;
    for (int attempt = 0; attempt < draws; ++attempt) {
      const bool first = centres.values.empty();
      const auto candidate =
          sample[first ? random.below(sample.size()) : draw(distances, total, random)];
      double sum = 0;
      for (std::size_t i = 0; i < sample.size(); ++i)
        sum += std::min(distances[i], squared_distance(sample[i], candidate));
      if (sum < best_total) {
        best = candidate;
        best_total = sum;
      }
      if (first)
        break; // the best first centre would lie in the middle, between the clusters
    }
    centres.values.insert(centres.values.end(), best.begin(), best.end());
    for (std::size_t i = 0; i < sample.size(); ++i)
      distances[i] = std::min(distances[i], squared_distance(sample[i], best));
    total = best_total;
  }
  return centres;
}

} // namespace

point_list data_set::part(std::size_t index, std::size_t parts) const {
  const auto first = size * index / parts;
  const auto count = size * (index + 1) / parts - first;
  point_list points{dimensions, std::vector<double>(count * dimensions)};
  for (std::size_t i = 0; i < count; ++i)
    fetch(first + i, {&points.values[i * dimensions], dimensions});
  return points;
}

data_set planted_points(std::size_t count, std::size_t clusters, std::uint64_t seed) {
  constexpr double spacing = 10;
  constexpr double deviation = 2.5;
  std::size_t side = 1;
  while (side * side * side < clusters)
    ++side;
  return {count, 3, [=](std::size_t index, std::span<double> into) {
            random_stream random{seed, index};
            auto cell = index % clusters;
            for (double& value : into) {
              value = spacing * static_cast<double>(cell % side) + deviation * random.normal();
              cell /= side;
            }
          }};
}

data_set listed_points(point_list points) {
  data_set data{points.size(), points.dimensions};
  data.fetch = [points = std::move(points)](std::size_t index, std::span<double> into) {
    std::ranges::copy(points[index], into.begin());
  };
  return data;
}

point_list first_centres(const data_set& data, std::size_t clusters, std::uint64_t seed) {
  constexpr int attempts = 4;
  random_stream random{seed, data.size}; // a stream that no point has
  const auto sample = sample_of(data, 4096, random);
  point_list best;
  double best_distance = infinity;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    auto centres = spread_centres(sample, clusters, random);
    std::vector<std::uint32_t> labels;
    auto pass = assign(sample, centres, labels);
    recentre(centres, pass);
    if (const double distance = assign(sample, centres, labels).squared_distance();
        distance < best_distance) {
      best = std::move(centres);
      best_distance = distance;
    }
  }
  return best;
}

tally tally::zero(const point_list& centres) {
  return {centres.dimensions, std::vector<double>(2 + centres.size() + centres.values.size())};
}

tally assign(const point_list& points, const point_list& centres,
             std::vector<std::uint32_t>& labels) {
  const auto clusters = static_cast<std::uint32_t>(centres.size());
  labels.resize(points.size(), clusters);
  auto found = tally::zero(centres);
  for (std::size_t i = 0; i < labels.size(); ++i) {
    const auto point = points[i];
    std::uint32_t nearest = 0;
    double least = infinity;
    for (std::uint32_t cluster = 0; cluster < clusters; ++cluster) {
      if (const double distance = squared_distance(point, centres[cluster]); distance < least) {
        nearest = cluster;
        least = distance;
      }
    }
    found.moved() += labels[i] == nearest ? 0 : 1;
    labels[i] = nearest;
    found.squared_distance() += least;
    found.size(nearest) += 1;
    const auto sum = found.sum(nearest);
    std::ranges::transform(sum, point, sum.begin(), std::plus{});
  }
  return found;
}

void recentre(point_list& centres, tally& total) {
  for (std::size_t cluster = 0; cluster < centres.size(); ++cluster)
    if (const double size = total.size(cluster); size > 0)
      std::ranges::transform(total.sum(cluster), &centres.values[cluster * centres.dimensions],
                             [size](double sum) { return sum / size; });
}

} // namespace kmeans
