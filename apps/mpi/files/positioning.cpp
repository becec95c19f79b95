// The calls on a file's view and its two pointers.

#include "apps/mpi/communicators/together.hpp"
#include "apps/mpi/files/file.hpp"

namespace tutti::detail::mpi {

namespace {

MPI_Count position_sought(const file_object& file, MPI_Count current, MPI_Offset offset,
                          int whence) {
  if (whence != MPI_SEEK_SET && whence != MPI_SEEK_CUR && whence != MPI_SEEK_END)
    fail(MPI_ERR_ARG, "{} is none of MPI_SEEK_SET, _CUR and _END", whence);
  const MPI_Count from = whence == MPI_SEEK_END   ? file.view->position_of_end(file.disk->size())
                         : whence == MPI_SEEK_CUR ? current
                                                  : 0;
  const MPI_Count to = plus(from, times(offset, file.view->unit));
  file.view->check(to, 0);
  return to;
}

/// The program frees it unless it is predefined.
void return_type_of_view(MPI_Datatype* into, const ref<type_object>& type) {
  return_handle(into, type);
  ++type->handles;
}

namespace calls {

void file_set_view(MPI_File handle, MPI_Offset displacement, MPI_Datatype etype,
                   MPI_Datatype filetype, const char* stored_as, MPI_Info info) {
  file_object& file = file_of(handle);
  const communicator& ranks = file.ranks_when_idle();
  const bool from_here =
      (file.mode & MPI_MODE_SEQUENTIAL) != 0 && displacement == MPI_DISPLACEMENT_CURRENT;
  const auto view_at = [&](MPI_Offset start) {
    return std::make_shared<file_view>(start, etype, filetype, stored_as,
                                       (file.mode & MPI_MODE_RDONLY) == 0);
  };
  std::shared_ptr<const file_view> next;
  on_all_or_none(ranks, [&] {
    check_info(info);
    next = view_at(from_here ? 0 : displacement);
  });
  std::array<MPI_Count, 2> totals{ranks.rank() == 0 ? file.common_pointer->move_to(0) : 0,
                                  next->is_dense() ? 0 : 1};
  must(ranks.allreduce(totals, sum).wait());
  const auto [position, views_with_gaps] = totals;
  if (from_here)
    next = view_at(file.view->offset_of(position));
  file.all_views_dense = views_with_gaps == 0;
  file.view = std::move(next);
  file.own_pointer = 0;
}

void file_get_view(MPI_File handle, MPI_Offset* displacement, MPI_Datatype* etype,
                   MPI_Datatype* filetype, char* stored_as) {
  const file_view& view = *file_of(handle).view;
  pointee(displacement) = view.displacement;
  store_text(stored_as, MPI_MAX_DATAREP_STRING, view.stored.name);
  return_type_of_view(etype, view.etype);
  return_type_of_view(filetype, view.filetype);
}

void file_get_type_extent(MPI_File handle, MPI_Datatype type, auto* extent) {
  store_count(extent, file_of(handle).view->stored.in_file(type_of(type))->extent());
}

void file_get_byte_offset(MPI_File handle, MPI_Offset offset, MPI_Offset* into) {
  const file_object& file = file_of(handle);
  pointee(into) = file.view->offset_of(position_sought(file, 0, offset, MPI_SEEK_SET));
}

void file_seek(MPI_File handle, MPI_Offset offset, int whence) {
  file_object& file = file_of(handle);
  file.require_random_access();
  file.own_pointer = position_sought(file, file.own_pointer, offset, whence);
}

void file_seek_shared(MPI_File handle, MPI_Offset offset, int whence) {
  file_object& file = file_of(handle);
  file.require_random_access();
  const communicator& ranks = file.ranks_in_turn();
  must(ranks.barrier().wait());
  on_all_or_none(ranks, [&] {
    const shared_pointer& pointer = *file.common_pointer;
    if (ranks.rank() == 0)
      pointer.move_to(position_sought(file, pointer.position(), offset, whence));
  });
}

void file_get_position(MPI_File handle, MPI_Offset* into) {
  const file_object& file = file_of(handle);
  file.require_random_access();
  pointee(into) = file.own_pointer / file.view->unit;
}

void file_get_position_shared(MPI_File handle, MPI_Offset* into) {
  const file_object& file = file_of(handle);
  pointee(into) = file.common_pointer->position() / file.view->unit;
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "positioning.entries"
