#include "apps/mpi/files/view.hpp"

#include <ranges>

namespace tutti::detail::mpi {

namespace {

/// The runs of an etype or a filetype, counted from its lowest byte. MPI wants them in rising
/// order.
std::vector<byte_run> checked_runs(const type_object& type, const char* role) {
  auto runs = must(runs_of(type.shape, type.data.width()));
  if (type.data.low < 0 || !std::ranges::is_sorted(runs, {}, &byte_run::offset))
    fail(MPI_ERR_IO, "the {} has displacements that are negative, or that fall", role);
  return runs;
}

bool has_overlap(const std::vector<byte_run>& runs) {
  return std::ranges::adjacent_find(runs, [](byte_run first, byte_run second) {
           return second.offset < first.offset + first.length;
         }) != runs.end();
}

} // namespace

file_view::file_view(MPI_Offset start, MPI_Datatype elementary, MPI_Datatype tile,
                     const char* stored_as, bool writable)
    : displacement(start), etype(&type_of(elementary)), filetype(&type_of(tile)),
      stored(representation::named(stored_as)),
      unit(std::max<MPI_Count>(stored.size_of(*etype), 1)) {
  committed_type(elementary, 1);
  committed_type(tile, 1);
  const auto laid = stored.in_file(*filetype);
  origin_ = plus(displacement, laid->data.low);
  if (displacement < 0)
    fail(MPI_ERR_ARG, "the displacement is {}", displacement);
  if (laid->size % unit != 0)
    fail(MPI_ERR_TYPE, "a filetype of {} bytes is not made of etypes of {}", laid->size, unit);
  tile_extent_ = laid->extent();
  tile_width_ = laid->data.width();
  runs_ = checked_runs(*laid, "filetype");
  runs_overlap_ = has_overlap(runs_);
  if ((has_overlap(checked_runs(*etype, "etype")) || runs_overlap_) && writable)
    fail(MPI_ERR_IO, "the view has some bytes twice, and the file is open for writing");
  starts_.reserve(runs_.size());
  for (const byte_run each : runs_) {
    starts_.push_back(tile_size_);
    tile_size_ += static_cast<MPI_Count>(each.length);
  }
}

void file_view::check(MPI_Count position, MPI_Count size) const {
  if (position < 0)
    fail(MPI_ERR_ARG, "the offset is {}", position / unit);
  if (size == 0)
    return;
  const MPI_Count last = plus(position, size - 1);
  if (tile_size_ == 0 || (tile_extent_ <= 0 && last >= tile_size_))
    fail(MPI_ERR_TYPE, "the view has only {} bytes, and the access ends at {}", tile_size_,
         last + 1);
  plus(plus(origin_, times(last / tile_size_ + 1, tile_extent_)), tile_width_);
}

std::size_t file_view::run_at(MPI_Count position) const {
  return std::ranges::upper_bound(starts_, position % tile_size_) - starts_.begin() - 1;
}

MPI_Offset file_view::offset_of(MPI_Count position) const {
  if (tile_size_ == 0)
    return origin_;
  const std::size_t index = run_at(position);
  const MPI_Count within =
      static_cast<MPI_Count>(runs_[index].offset) + position % tile_size_ - starts_[index];
  return plus(plus(origin_, times(position / tile_size_, tile_extent_)), within);
}

bool file_view::ascends(MPI_Count position, MPI_Count size) const {
  return size == 0 || (!runs_overlap_ &&
                       (tile_width_ <= tile_extent_ || position % tile_size_ + size <= tile_size_));
}

MPI_Count file_view::count_before(MPI_Count position, MPI_Count size, MPI_Offset offset) const {
  const auto all = std::views::iota(position, position + size);
  return static_cast<MPI_Count>(
      std::ranges::partition_point(all, [&](MPI_Count each) { return offset_of(each) < offset; }) -
      all.begin());
}

MPI_Count file_view::position_of_end(MPI_Offset file_size) const {
  if (file_size <= origin_)
    return 0;
  const MPI_Count tiles = tile_extent_ > 0 ? (file_size - origin_) / tile_extent_ + 1 : 1;
  return (count_before(0, times(tiles, tile_size_), file_size) + unit - 1) / unit * unit;
}

MPI_Count file_view::count_runs(MPI_Count position, MPI_Count size) const {
  if (size == 0 || is_dense())
    return size == 0 ? 0 : 1;
  const MPI_Count last = position + size - 1;
  return (last / tile_size_ - position / tile_size_) * std::ssize(runs_) +
         static_cast<MPI_Count>(run_at(last) - run_at(position)) + 1;
}

} // namespace tutti::detail::mpi
