// Puts, gets and atomic accesses.

#include "apps/mpi/base/entry_point.hpp"
#include "apps/mpi/requests/request.hpp"
#include "apps/mpi/windows/accumulation.hpp"

namespace tutti::detail::mpi {

namespace {

/// The arguments that name memory of this process.
struct origin_args {
  const void* at;
  MPI_Count count;
  MPI_Datatype type;
};

MPI_Count size_of(MPI_Count count, MPI_Datatype type) {
  return times(count, committed_type(type, count).size);
}

/// As with a message, the side that receives may have room for more than there is. Lowers `count`
/// to what `size` bytes fill.
void cut_to(MPI_Count& count, MPI_Datatype type, MPI_Count size) {
  const MPI_Count capacity = size_of(count, type);
  if (size == capacity) [[likely]]
    return;
  if (size > capacity)
    fail(MPI_ERR_TRUNCATE, "{} bytes do not fit the {} that are to receive them", size, capacity);
  if (size % type_of(type).size != 0)
    fail(MPI_ERR_TYPE, "{} bytes end within a datatype of {}", size, type_of(type).size);
  count = size / type_of(type).size;
}

/// Who gets the request of an access: the program if `into` is set, as for `MPI_Rput`, and
/// otherwise the `target`, which keeps it until a flush.
struct access_owner {
  /// Fails unless the access may be made. Returns false if its target is `MPI_PROC_NULL`.
  bool begin(int rank) const {
    if (into)
      pointee(*into) = MPI_REQUEST_NULL;
    if (rank != MPI_PROC_NULL)
      win.accessible(rank);
    return rank != MPI_PROC_NULL;
  }

  /// Ends an access that has nothing left to do.
  void done() const {
    if (into)
      run(immediate{*into}, win, [] { return plain_operation{}; });
  }

  /// Takes the access's request. With `answered`, the end of that means completion at the target.
  void take(const target_buffer& at, request<void> access, bool answered) const {
    if (!access.valid()) {
      done();
    } else if (into) {
      at.owner().note_untracked(at.view());
      run(immediate{*into}, win, [&] { return plain_operation{{std::move(access)}}; });
    } else if (answered) {
      at.owner().keep(std::move(access));
    } else {
      at.owner().keep(std::move(access), at.view());
    }
  }

  window_object& win;
  std::optional<MPI_Request*> into;
};

/// Splits an access to several regions into one for each piece, on packed copies, and waits for
/// them. `start` gets a piece with its slices of `from` and of `into`, which may be empty.
void in_pieces(const target_buffer& at, MPI_Count element_size, const buffer& from,
               const buffer& into, auto start) {
  const auto pieces = at.pieces(element_size);
  auto outgoing = from.packed();
  std::vector<std::byte> incoming(into.size());
  std::vector<request<void>> posted;
  std::size_t done = 0;
  for (const target_buffer& piece : pieces) {
    const auto size = static_cast<std::size_t>(piece.size());
    const auto slice_of = [&](byte_span all) {
      return buffer{all.empty() ? all : all.subspan(done, size)};
    };
    posted.push_back(start(piece, slice_of(outgoing), slice_of(incoming)));
    piece.owner().note_untracked(piece.view());
    done += size;
  }
  must(wait_all(posted));
  into.unpack_from(incoming);
}

[[gnu::noinline]] void start_put(const access_owner& owner, const origin_args& from,
                                 target_args to) {
  if (!owner.begin(to.rank))
    return owner.done();
  const buffer data = buffer_of(from.at, from.count, from.type);
  cut_to(to.count, to.type, static_cast<MPI_Count>(data.size()));
  if (data.size() == 0)
    return owner.done();
  const target_buffer at{owner.win, to};
  if (!at.scattered())
    return owner.take(at, at.put(data), false);
  in_pieces(at, 1, data, {}, [](const target_buffer& piece, const buffer& part, const buffer&) {
    return piece.put(part);
  });
  owner.done();
}

[[gnu::noinline]] void start_get(const access_owner& owner, origin_args into,
                                 const target_args& from) {
  const MPI_Count size = size_of(from.count, from.type);
  if (!owner.begin(from.rank))
    return owner.done();
  cut_to(into.count, into.type, size);
  if (size == 0)
    return owner.done();
  const buffer data = buffer_of(into.at, into.count, into.type);
  const target_buffer at{owner.win, from};
  if (!at.scattered())
    return owner.take(at, at.get(data), true);
  in_pieces(at, 1, {}, data, [](const target_buffer& piece, const buffer&, const buffer& part) {
    return piece.get(part);
  });
  owner.done();
}

/// `before` is absent unless the old elements are wanted.
[[gnu::noinline]] void start_accumulate(const access_owner& owner, const origin_args& from,
                                        std::optional<origin_args> before, target_args to,
                                        MPI_Op op) {
  if (op == MPI_NO_OP && !before)
    fail(MPI_ERR_OP, "MPI_NO_OP is only for calls that fetch");
  if (!owner.begin(to.rank))
    return owner.done();
  const buffer operands = op == MPI_NO_OP ? buffer{} : buffer_of(from.at, from.count, from.type);
  if (op != MPI_NO_OP)
    cut_to(to.count, to.type, static_cast<MPI_Count>(operands.size()));
  const MPI_Count size = size_of(to.count, to.type);
  if (size == 0)
    return owner.done();
  const accumulation what{op, type_of(to.type)};
  if (op != MPI_NO_OP)
    what.check_elements(type_of(from.type));
  buffer old;
  if (before) {
    cut_to(before->count, before->type, size);
    what.check_elements(type_of(before->type));
    old = buffer_of(before->at, before->count, before->type);
  }
  const target_buffer at{owner.win, to};
  const auto start = [&](const target_buffer& piece, const buffer& given, const buffer& fetched) {
    return what.start(piece, given, before ? &fetched : nullptr);
  };
  if (!at.scattered())
    return owner.take(at, start(at, operands, old), before.has_value());
  in_pieces(at, what.element_size(), operands, old, start);
  owner.done();
}

/// The fast path: the same predefined elements on both sides, in memory that is mapped.
struct plain_access {
  [[gnu::always_inline]] bool find(const window_object& win, const origin_args& local,
                                   const target_args& at) {
    if (local.type != at.type || local.count != at.count || at.rank == MPI_PROC_NULL ||
        !find_plain(local.at, local.count, local.type, bytes)) [[unlikely]]
      return false;
    owner = &win.accessible(at.rank);
    view = owner->mapped();
    const target_info& info = owner->info();
    MPI_Count start = 0;
    if (view == nullptr || __builtin_mul_overflow(at.displacement, info.unit, &start) ||
        start < 0 || start > info.size - std::ssize(bytes)) [[unlikely]]
      return false;
    offset = info.offset + start;
    return true;
  }

  byte_span bytes;
  target* owner = nullptr;
  const remote_window* view = nullptr;
  std::uint64_t offset = 0;
};

/// The fast path of the accumulates. `before` is null unless the old elements are wanted.
[[gnu::always_inline]] inline bool accumulate_plainly(const window_object& win,
                                                      const origin_args& from, void* before,
                                                      const target_args& to, MPI_Op op) {
  plain_access plain;
  if (op == MPI_NO_OP || !plain.find(win, from, to) || plain.bytes.empty())
    return false;
  const auto how = accumulation{op, type_of(to.type)}.atomic_form();
  if (!how)
    return false;
  if (before != nullptr) {
    const byte_span old{displaced(before, 0), plain.bytes.size()};
    plain.owner->keep(plain.view->fetch_and_accumulate(plain.offset, plain.bytes, old, *how));
  } else {
    // On mapped memory both mostly end at once, and so leave nothing for the epoch's end.
    plain.owner->keep(plain.view->accumulate(plain.offset, plain.bytes, *how));
    plain.owner->keep(plain.view->flush());
  }
  return true;
}

template <class Word>
void swap_if_equal(const target_buffer& at, const void* desired, const void* expected,
                   void* before) {
  std::array<Word, 2> given{};
  std::memcpy(&given[0], expected, sizeof(Word));
  std::memcpy(&given[1], desired, sizeof(Word));
  const Word old = must(at.view().compare_and_swap(at.where().offset(), given[0], given[1]).wait());
  std::memcpy(before, &old, sizeof old);
}

const type_object& predefined_type(MPI_Datatype handle) {
  const type_object& type = type_of(handle);
  if (!type.is_predefined())
    fail(MPI_ERR_TYPE, "this call takes a predefined datatype");
  return type;
}

namespace calls {

// On mapped memory a put lands as it is posted, which leaves nothing for a flush to do.
[[gnu::always_inline]] inline void put(const void* from, MPI_Count count, MPI_Datatype type,
                                       int rank, MPI_Aint displacement, MPI_Count target_count,
                                       MPI_Datatype target_type, MPI_Win handle) {
  window_object& win = window_of(handle);
  if (plain_access plain;
      plain.find(win, {from, count, type}, {rank, displacement, target_count, target_type}))
    plain.owner->keep(plain.view->put_synchronous(plain.offset, plain.bytes));
  else
    start_put({win}, {from, count, type}, {rank, displacement, target_count, target_type});
}

void rput(const void* from, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
          MPI_Count target_count, MPI_Datatype target_type, MPI_Win handle, MPI_Request* made) {
  start_put({window_of(handle), made}, {from, count, type},
            {rank, displacement, target_count, target_type});
}

[[gnu::always_inline]] inline void get(void* into, MPI_Count count, MPI_Datatype type, int rank,
                                       MPI_Aint displacement, MPI_Count target_count,
                                       MPI_Datatype target_type, MPI_Win handle) {
  window_object& win = window_of(handle);
  if (plain_access plain;
      plain.find(win, {into, count, type}, {rank, displacement, target_count, target_type}))
    plain.owner->keep(plain.view->get(plain.offset, plain.bytes));
  else
    start_get({win}, {into, count, type}, {rank, displacement, target_count, target_type});
}

void rget(void* into, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
          MPI_Count target_count, MPI_Datatype target_type, MPI_Win handle, MPI_Request* made) {
  start_get({window_of(handle), made}, {into, count, type},
            {rank, displacement, target_count, target_type});
}

void accumulate(const void* from, MPI_Count count, MPI_Datatype type, int rank,
                MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type, MPI_Op op,
                MPI_Win handle) {
  window_object& win = window_of(handle);
  const target_args to{rank, displacement, target_count, target_type};
  if (!accumulate_plainly(win, {from, count, type}, nullptr, to, op))
    start_accumulate({win}, {from, count, type}, {}, to, op);
}

void raccumulate(const void* from, MPI_Count count, MPI_Datatype type, int rank,
                 MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type, MPI_Op op,
                 MPI_Win handle, MPI_Request* made) {
  start_accumulate({window_of(handle), made}, {from, count, type}, {},
                   {rank, displacement, target_count, target_type}, op);
}

void get_accumulate(const void* from, MPI_Count count, MPI_Datatype type, void* before,
                    MPI_Count result_count, MPI_Datatype result_type, int rank,
                    MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                    MPI_Op op, MPI_Win handle) {
  start_accumulate({window_of(handle)}, {from, count, type},
                   origin_args{before, result_count, result_type},
                   {rank, displacement, target_count, target_type}, op);
}

void rget_accumulate(const void* from, MPI_Count count, MPI_Datatype type, void* before,
                     MPI_Count result_count, MPI_Datatype result_type, int rank,
                     MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                     MPI_Op op, MPI_Win handle, MPI_Request* made) {
  start_accumulate({window_of(handle), made}, {from, count, type},
                   origin_args{before, result_count, result_type},
                   {rank, displacement, target_count, target_type}, op);
}

void fetch_and_op(const void* from, void* before, MPI_Datatype type, int rank,
                  MPI_Aint displacement, MPI_Op op, MPI_Win handle) {
  if (number_of(before) > number_of(MPI_IN_PLACE) &&
      accumulate_plainly(window_of(handle), {from, 1, type}, before, {rank, displacement, 1, type},
                         op))
    return;
  predefined_type(type);
  get_accumulate(from, 1, type, before, 1, type, rank, displacement, 1, type, op, handle);
}

// This call waits for the answer, which a program needs before its next step anyway.
void compare_and_swap(const void* desired, const void* expected, void* before, MPI_Datatype handle,
                      int rank, MPI_Aint displacement, MPI_Win win_handle) {
  window_object& win = window_of(win_handle);
  const type_object& type = predefined_type(handle);
  if (type.bits > encoding::unsigned_integer || type.basic_count != 1 || type.size > 8)
    fail(MPI_ERR_TYPE, "{} is no integer of up to 8 bytes", type.name.c_str());
  if (!access_owner{win}.begin(rank))
    return;
  if (desired == nullptr || expected == nullptr || before == nullptr)
    fail(MPI_ERR_BUFFER, "a buffer is null");
  const auto swap = type.size == 8   ? swap_if_equal<std::uint64_t>
                    : type.size == 4 ? swap_if_equal<std::uint32_t>
                    : type.size == 2 ? swap_if_equal<std::uint16_t>
                                     : swap_if_equal<std::uint8_t>;
  swap({win, {rank, displacement, 1, handle}}, desired, expected, before);
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

TUTTI_MPI_FLATTEN(MPI_Put);
TUTTI_MPI_FLATTEN(MPI_Get);
TUTTI_MPI_FLATTEN(MPI_Accumulate);
TUTTI_MPI_FLATTEN(MPI_Fetch_and_op);

#include "accesses.entries"
