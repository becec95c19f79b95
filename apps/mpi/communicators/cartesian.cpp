// Cartesian topologies, and `MPI_Dims_create`.

#include "apps/mpi/communicators/communicator.hpp"

#include <algorithm>
#include <set>

namespace tutti::detail::mpi {

namespace {

/// For `MPI_Dims_create`: splits a number into `count` factors in falling order, such that the
/// first and the last are as close as possible.
class factoring {
public:
  factoring(int number, std::size_t count) : trial_(count, 1) {
    for (int small = 1; small <= number / small; ++small)
      if (number % small == 0)
        divisors_.insert({small, number / small});
    search(number, 0, number);
  }

  std::vector<int> best;

private:
  /// Whether the trial would be better than the best with `last` as its last factor.
  bool improves(int last) const {
    return best.empty() || std::pair{trial_.front() - last, -last} <
                               std::pair{best.front() - best.back(), -best.back()};
  }

  void search(int rest, std::size_t at, int limit) {
    if (rest == 1) {
      std::fill(trial_.begin() + static_cast<std::ptrdiff_t>(at), trial_.end(), 1);
      if (improves(trial_.back()))
        best = trial_;
      return;
    }
    for (const int factor : divisors_) {
      if (at == trial_.size() || factor > std::min(limit, rest))
        return;
      if (factor > 1 && rest % factor == 0) {
        trial_[at] = factor;
        if (improves(factor))
          search(rest / factor, at + 1, factor);
      }
    }
  }

  std::set<int> divisors_;
  std::vector<int> trial_;
};

constexpr auto grid_of = topology_of<cartesian_grid>;

template <class T>
std::span<T> per_axis(T* values, int axes) {
  if (axes < 0)
    fail(MPI_ERR_DIMS, "the number of dimensions is {}", axes);
  return array_of(values, axes);
}

/// Whether a grid of those sizes is large enough to include this rank.
bool fits(const comm_object& comm, std::span<const int> sizes) {
  MPI_Count points = 1;
  for (const int size : sizes) {
    if (size <= 0)
      fail(MPI_ERR_DIMS, "a dimension has the size {}", size);
    points *= size;
    if (points > comm.peers)
      fail(MPI_ERR_ARG, "the grid has more places than the {} ranks", comm.peers);
  }
  return comm.rank() < points;
}

void store_axes(const std::vector<int>& values, int capacity, int* into) {
  if (capacity < std::ssize(values))
    fail(MPI_ERR_ARG, "the grid has {} dimensions, and the array {}", values.size(), capacity);
  std::ranges::copy(values, array_of(into, std::ssize(values)).begin());
}

void return_with_grid(MPI_Comm* into, const ref<comm_object>& made, cartesian_grid grid) {
  for (std::size_t axis = 0; made && axis < grid.sizes.size(); ++axis)
    for (const int step : {-1, 1})
      grid.own_neighbours.push_back(grid.neighbour(made->rank(), axis, step));
  return_with_topology(into, made, std::move(grid));
}

namespace calls {

void dims_create(int nodes, int axes, int* given) {
  const auto sizes = per_axis(given, axes);
  int rest = nodes;
  for (const int size : sizes) {
    if (size < 0 || (size > 0 && rest % size != 0))
      fail(MPI_ERR_DIMS, "{} nodes do not fit a dimension of {}", nodes, size);
    rest /= std::max(size, 1);
  }
  const auto open = static_cast<std::size_t>(std::ranges::count(sizes, 0));
  if (nodes <= 0 || (open == 0 && rest != 1))
    fail(MPI_ERR_DIMS, "the dimensions do not make {} nodes", nodes);
  if (open == 0)
    return;
  const auto factors = factoring{rest, open}.best;
  for (auto next = factors.begin(); int& size : sizes)
    if (size == 0)
      size = *next++;
}

void cart_create(MPI_Comm comm, int axes, const int* sizes, const int* periods, int,
                 MPI_Comm* into) {
  const comm_object& parent = intra_of(comm);
  const bool inside = fits(parent, per_axis(sizes, axes));
  cartesian_grid grid{{sizes, sizes + axes}};
  for (const int period : per_axis(periods, axes))
    grid.periodic.push_back(period != 0);
  return_with_grid(into, split(parent, inside ? 0 : MPI_UNDEFINED, 0), std::move(grid));
}

void cart_sub(MPI_Comm comm, const int* remain, MPI_Comm* into) {
  const cartesian_grid& whole = grid_of(comm);
  const auto ours = whole.coordinates_of(comm_of(comm).rank());
  const auto kept = array_of(remain, std::ssize(ours));
  cartesian_grid part;
  int colour = 0;
  for (std::size_t axis = 0; axis < ours.size(); ++axis) {
    if (kept[axis] != 0) {
      part.sizes.push_back(whole.sizes[axis]);
      part.periodic.push_back(whole.periodic[axis]);
    } else {
      colour = colour * whole.sizes[axis] + ours[axis];
    }
  }
  return_with_grid(into, split(comm_of(comm), colour, 0), std::move(part));
}

void cart_map(MPI_Comm handle, int axes, const int* sizes, const int*, int* rank) {
  const comm_object& comm = intra_of(handle);
  pointee(rank) = fits(comm, per_axis(sizes, axes)) ? comm.rank() : MPI_UNDEFINED;
}

void cartdim_get(MPI_Comm comm, int* axes) {
  pointee(axes) = static_cast<int>(grid_of(comm).sizes.size());
}

void cart_coords(MPI_Comm comm, int rank, int capacity, int* into) {
  const cartesian_grid& grid = grid_of(comm);
  if (rank < 0 || rank >= comm_of(comm).peers)
    fail(MPI_ERR_RANK, "the grid has no rank {}", rank);
  store_axes(grid.coordinates_of(rank), capacity, into);
}

void cart_get(MPI_Comm comm, int capacity, int* sizes, int* periods, int* coordinates) {
  store_axes(grid_of(comm).sizes, capacity, sizes);
  store_axes(grid_of(comm).periodic, capacity, periods);
  cart_coords(comm, comm_of(comm).rank(), capacity, coordinates);
}

void cart_rank(MPI_Comm comm, const int* coordinates, int* into) {
  const cartesian_grid& grid = grid_of(comm);
  int rank = 0;
  for (std::size_t axis = 0; const int each : array_of(coordinates, std::ssize(grid.sizes))) {
    rank = grid.neighbour(rank, axis++, each);
    if (rank == MPI_PROC_NULL)
      fail(MPI_ERR_ARG, "the coordinate {} is outside the grid", each);
  }
  pointee(into) = rank;
}

void cart_shift(MPI_Comm comm, int axis, int distance, int* source, int* destination) {
  const cartesian_grid& grid = grid_of(comm);
  if (static_cast<std::size_t>(axis) >= grid.sizes.size())
    fail(MPI_ERR_DIMS, "the grid has no dimension {}", axis);
  pointee(source) = grid.neighbour(comm_of(comm).rank(), axis, -MPI_Count{distance});
  pointee(destination) = grid.neighbour(comm_of(comm).rank(), axis, distance);
}

} // namespace calls

} // namespace

std::vector<int> cartesian_grid::coordinates_of(int rank) const {
  std::vector<int> coordinates(sizes.size());
  for (auto axis = sizes.size(); axis-- > 0; rank /= sizes[axis])
    coordinates[axis] = rank % sizes[axis];
  return coordinates;
}

int cartesian_grid::neighbour(int rank, std::size_t axis, MPI_Count distance) const {
  int stride = 1;
  for (auto later = axis + 1; later < sizes.size(); ++later)
    stride *= sizes[later];
  const int size = sizes[axis];
  const int from = rank / stride % size;
  const MPI_Count to = from + distance;
  if (periodic[axis] == 0 && (to < 0 || to >= size))
    return MPI_PROC_NULL;
  return rank + (static_cast<int>((to % size + size) % size) - from) * stride;
}

} // namespace tutti::detail::mpi

#include "cartesian.entries"
