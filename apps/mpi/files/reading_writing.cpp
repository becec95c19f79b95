// The calls that read and write. They differ in where they find the position, in whether all ranks
// take part, and in whether they block.

#include "apps/mpi/files/file.hpp"
#include "apps/mpi/files/transfer.hpp"
#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

enum class party : bool { alone, together };

/// The address, count and datatype of a call.
struct call_data {
  const void* at;
  MPI_Count count;
  MPI_Datatype type;
};

/// One read or write. Only `move` may run in the background, so a program's conversion functions
/// run on its own threads. A rank with bad arguments still takes part in a collective, without
/// data.
class file_access {
public:
  file_access(file_object& file, direction way, party who, call_data given)
      : file_(file), who_(who), given_(given), transfer_{way, file.view} {
    file.require(way);
    guarded([&] { describe(); });
  }

  file_object& file() const { return file_; }
  party who() const { return who_; }

  /// In the file.
  MPI_Count size() const { return transfer_.size(); }

  void place_at(auto find_position) {
    guarded([&] {
      transfer_.position = find_position();
      transfer_.view->check(transfer_.position, size());
    });
  }

  void move() {
    const posix_file& disk = *file_.disk;
    moved_ = file_.atomic ? transfer_atomically(disk, transfer_)
             : who_ == party::together
                 ? transfer_together(file_.ranks, disk, transfer_, file_.all_views_dense)
                 : transfer_alone(disk, transfer_, 0, size());
  }

  /// Returns how much of the program's data has been moved.
  MPI_Count conclude() {
    if (refusal_)
      throw mpi_error{*refusal_};
    if (converted_.empty())
      return moved_;
    const MPI_Count each = size() / given_.count;
    const MPI_Count whole = moved_ / each;
    if (transfer_.way == direction::reading && whole != 0)
      transfer_.view->stored.load(displaced(given_.at, 0), whole, *type_,
                                  byte_span{converted_}.first(whole * each));
    return whole * type_->size;
  }

private:
  void guarded(auto step) {
    try {
      step();
    } catch (const mpi_error& what) {
      if (who_ == party::alone)
        throw;
      refusal_ = refusal_.value_or(what);
      transfer_.data = {};
    }
  }

  void describe() {
    const file_view& view = *transfer_.view;
    type_ = &committed_type(given_.type, given_.count);
    transfer_.data = buffer_of(given_.at, given_.count, *type_);
    const MPI_Count stored_size = times(given_.count, view.stored.size_of(*type_));
    if (stored_size % view.unit != 0)
      fail(MPI_ERR_TYPE, "{} bytes are not a whole number of etypes of {}", stored_size, view.unit);
    if (view.stored.is_native() || stored_size == 0)
      return;
    converted_.resize(stored_size);
    transfer_.data = {converted_};
    if (transfer_.way == direction::writing)
      view.stored.store(displaced(given_.at, 0), given_.count, *type_, converted_);
  }

  file_object& file_;
  party who_;
  call_data given_;
  ref<const type_object> type_;
  /// The data in the file's representation, unless that is the native one.
  std::vector<std::byte> converted_;
  transfer transfer_;
  std::optional<mpi_error> refusal_;
  MPI_Count moved_ = 0;
};

background_operation post_access(file_access&& access) {
  const auto shared = std::make_shared<file_access>(std::move(access));
  file_object& file = shared->file();
  return (shared->who() == party::together ? file.collectives : file.independents)
      .post([shared] { shared->move(); }, [shared] { return shared->conclude(); });
}

// A call's last argument tells whether it blocks, is nonblocking, or begins a split collective.

void launch(file_access&& access, MPI_Status* into) {
  set_empty_status(into);
  if (access.who() == party::together)
    access.file().collectives.drain();
  access.move();
  set_status(into, MPI_ANY_SOURCE, MPI_ANY_TAG, access.conclude());
}

void launch(file_access&& access, MPI_Request* into) {
  run(immediate{into}, access.file(), [&] { return post_access(std::move(access)); });
}

void launch(file_access&& access) {
  file_object& file = access.file();
  file.split = post_access(std::move(access));
}

file_object& file_for_access(MPI_File handle, auto... last) {
  file_object& file = file_of(handle);
  if (sizeof...(last) == 0 && file.split)
    fail(MPI_ERR_IO, "a split collective on '{}' has not been ended", file.disk->path());
  return file;
}

void end_split(MPI_File handle, const void*, MPI_Status* into) {
  file_object& file = file_of(handle);
  if (!file.split)
    fail(MPI_ERR_IO, "no split collective on '{}' has been begun", file.disk->path());
  std::exchange(file.split, std::nullopt)->finish(into);
}

template <direction Way, party Who>
constexpr auto at_offset = [](MPI_File handle, MPI_Offset offset, const void* at, MPI_Count count,
                              MPI_Datatype type, auto... last) {
  file_object& file = file_for_access(handle, last...);
  file.require_random_access();
  file_access access{file, Way, Who, {at, count, type}};
  access.place_at([&] { return times(offset, file.view->unit); });
  launch(std::move(access), last...);
};

template <direction Way, party Who>
constexpr auto at_own_pointer =
    [](MPI_File handle, const void* at, MPI_Count count, MPI_Datatype type, auto... last) {
      file_object& file = file_for_access(handle, last...);
      file.require_random_access();
      file_access access{file, Way, Who, {at, count, type}};
      access.place_at([&] { return file.own_pointer.fetch_add(access.size()); });
      launch(std::move(access), last...);
    };

template <direction Way>
constexpr auto at_shared_pointer =
    [](MPI_File handle, const void* at, MPI_Count count, MPI_Datatype type, auto last) {
      file_object& file = file_of(handle);
      file_access access{file, Way, party::alone, {at, count, type}};
      access.place_at([&] { return file.common_pointer->advance(access.size()); });
      launch(std::move(access), last);
    };

/// Moves the shared pointer past the data of all ranks, and returns where this rank's begins.
MPI_Count take_turn(file_object& file, MPI_Count size) {
  const communicator& ranks = file.ranks_in_turn();
  MPI_Count end = size;
  must(ranks.scan(in_place, std::span{&end, 1}, sum).wait());
  const int last = ranks.size() - 1;
  MPI_Count start = ranks.rank() == last ? file.common_pointer->advance(end) : 0;
  must(ranks.broadcast(last, std::span{&start, 1}).wait());
  return plus(start, end - size);
}

template <direction Way>
constexpr auto in_order_of_ranks =
    [](MPI_File handle, const void* at, MPI_Count count, MPI_Datatype type, auto... last) {
      file_object& file = file_for_access(handle, last...);
      file_access access{file, Way, party::together, {at, count, type}};
      access.place_at([&] { return take_turn(file, access.size()); });
      launch(std::move(access), last...);
    };

namespace calls {

constexpr auto file_read_at = at_offset<direction::reading, party::alone>;
constexpr auto file_iread_at = file_read_at;
constexpr auto file_read_at_all = at_offset<direction::reading, party::together>;
constexpr auto file_iread_at_all = file_read_at_all;
constexpr auto file_read_at_all_begin = file_read_at_all;
constexpr auto file_read_at_all_end = end_split;
constexpr auto file_read = at_own_pointer<direction::reading, party::alone>;
constexpr auto file_iread = file_read;
constexpr auto file_read_all = at_own_pointer<direction::reading, party::together>;
constexpr auto file_iread_all = file_read_all;
constexpr auto file_read_all_begin = file_read_all;
constexpr auto file_read_all_end = end_split;
constexpr auto file_read_shared = at_shared_pointer<direction::reading>;
constexpr auto file_iread_shared = file_read_shared;
constexpr auto file_read_ordered = in_order_of_ranks<direction::reading>;
constexpr auto file_read_ordered_begin = file_read_ordered;
constexpr auto file_read_ordered_end = end_split;

constexpr auto file_write_at = at_offset<direction::writing, party::alone>;
constexpr auto file_iwrite_at = file_write_at;
constexpr auto file_write_at_all = at_offset<direction::writing, party::together>;
constexpr auto file_iwrite_at_all = file_write_at_all;
constexpr auto file_write_at_all_begin = file_write_at_all;
constexpr auto file_write_at_all_end = end_split;
constexpr auto file_write = at_own_pointer<direction::writing, party::alone>;
constexpr auto file_iwrite = file_write;
constexpr auto file_write_all = at_own_pointer<direction::writing, party::together>;
constexpr auto file_iwrite_all = file_write_all;
constexpr auto file_write_all_begin = file_write_all;
constexpr auto file_write_all_end = end_split;
constexpr auto file_write_shared = at_shared_pointer<direction::writing>;
constexpr auto file_iwrite_shared = file_write_shared;
constexpr auto file_write_ordered = in_order_of_ranks<direction::writing>;
constexpr auto file_write_ordered_begin = file_write_ordered;
constexpr auto file_write_ordered_end = end_split;

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "reading_writing.entries"
