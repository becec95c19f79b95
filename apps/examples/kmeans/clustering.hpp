#pragma once

// The arithmetic of k-means. Nothing here knows of ranks or actors.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace kmeans {

/// Points, one after another.
struct point_list {
  std::size_t dimensions = 1;
  std::vector<double> values;

  std::size_t size() const { return values.size() / dimensions; }
  std::span<const double> operator[](std::size_t index) const {
    return {values.data() + index * dimensions, dimensions};
  }
};

/// All the points of a job. Any rank can fetch any of them, and gets the same.
struct data_set {
  std::size_t size = 0;
  std::size_t dimensions = 1;
  std::function<void(std::size_t index, std::span<double> into)> fetch;

  /// The points of one of `parts` nearly equal parts.
  point_list part(std::size_t index, std::size_t parts) const;
};

/// Points scattered round `clusters` centres, which lie 10 apart on a grid in three dimensions.
data_set planted_points(std::size_t count, std::size_t clusters, std::uint64_t seed);

data_set listed_points(point_list points);

/// Centres to start from, by greedy k-means++ on a sample. They depend on the arguments alone.
point_list first_centres(const data_set& data, std::size_t clusters, std::uint64_t seed);

/// What one pass over some points found. The tallies of parts add up, element by element, to the
/// tally of the whole, so one allreduce combines them.
struct tally {
  std::size_t dimensions;
  std::vector<double> values; ///< The two totals, then each cluster's size and sum of points.

  static tally zero(const point_list& centres);

  double& moved() { return values[0]; }
  double& squared_distance() { return values[1]; }
  double& size(std::size_t cluster) { return values[2 + cluster * (dimensions + 1)]; }
  std::span<double> sum(std::size_t cluster) { return {&size(cluster) + 1, dimensions}; }
};

/// Labels each of `points` with its nearest centre. `labels` holds those of the pass before, and
/// is empty for the first.
tally assign(const point_list& points, const point_list& centres,
             std::vector<std::uint32_t>& labels);

/// Moves each centre to the mean of its points. One without points stays.
void recentre(point_list& centres, tally& total);

} // namespace kmeans
