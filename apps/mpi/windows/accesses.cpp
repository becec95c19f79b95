// Puts, gets and atomic accesses.

#include "apps/mpi/core/request.hpp"
#include "apps/mpi/windows/updates.hpp"

namespace tutti::detail::mpi {

namespace {

/// The arguments that name memory of this process.
struct origin {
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
  const MPI_Count room = size_of(count, type);
  if (size == room) [[likely]]
    return;
  if (size > room)
    fail(MPI_ERR_TRUNCATE, "{} bytes do not fit the {} that are to receive them", size, room);
  if (size % type_of(type).size != 0)
    fail(MPI_ERR_TYPE, "{} bytes end within a datatype of {}", size, type_of(type).size);
  count = size / type_of(type).size;
}

/// Who gets the request of an access: the program, or if `into` is absent the target.
struct ending {
  /// Fails unless the access may be made. Returns false if it is aimed at nobody.
  bool begin(int rank) const {
    if (into)
      pointee(*into) = MPI_REQUEST_NULL;
    if (rank != MPI_PROC_NULL)
      of.accessible(rank);
    return rank != MPI_PROC_NULL;
  }

  /// For an access that has nothing left to do.
  void done() const {
    if (into)
      run(immediate{*into}, of, [] { return plain_work{}; });
  }

  /// `answered` says that the access is complete once its request has ended.
  void take(const place& at, request<void> access, bool answered) const {
    if (!access.valid()) {
      done();
    } else if (into) {
      at.owner().note_lent(at.view());
      run(immediate{*into}, of, [&] { return plain_work{{std::move(access)}}; });
    } else if (answered) {
      at.owner().keep(std::move(access));
    } else {
      at.owner().keep(std::move(access), at.view());
    }
  }

  window_object& of;
  std::optional<MPI_Request*> into;
};

/// Makes an access to several regions as one for each piece, by way of packed copies, and waits for
/// them. `start` gets a piece with its share of `from` and of `into`, which may be empty.
void in_pieces(const place& at, MPI_Count element_size, const buffer& from, const buffer& into,
               auto start) {
  const auto pieces = at.pieces(element_size);
  auto outgoing = from.packed();
  std::vector<std::byte> incoming(into.size());
  std::vector<request<void>> posted;
  std::size_t done = 0;
  for (const place& piece : pieces) {
    const auto size = static_cast<std::size_t>(piece.size());
    const auto share_of = [&](byte_span all) {
      return buffer{all.empty() ? all : all.subspan(done, size)};
    };
    posted.push_back(start(piece, share_of(outgoing), share_of(incoming)));
    piece.owner().note_lent(piece.view());
    done += size;
  }
  must(wait_all(posted));
  into.unpack_from(incoming);
}

[[gnu::noinline]] void start_put(const ending& end, const origin& from, aim to) {
  if (!end.begin(to.rank))
    return end.done();
  const buffer data = buffer_of(from.at, from.count, from.type);
  cut_to(to.count, to.type, static_cast<MPI_Count>(data.size()));
  if (data.size() == 0)
    return end.done();
  const place at{end.of, to};
  if (!at.scattered())
    return end.take(at, at.put(data), false);
  in_pieces(at, 1, data, {},
            [](const place& piece, const buffer& part, const buffer&) { return piece.put(part); });
  end.done();
}

[[gnu::noinline]] void start_get(const ending& end, origin into, const aim& from) {
  const MPI_Count size = size_of(from.count, from.type);
  if (!end.begin(from.rank))
    return end.done();
  cut_to(into.count, into.type, size);
  if (size == 0)
    return end.done();
  const buffer data = buffer_of(into.at, into.count, into.type);
  const place at{end.of, from};
  if (!at.scattered())
    return end.take(at, at.get(data), true);
  in_pieces(at, 1, {}, data,
            [](const place& piece, const buffer&, const buffer& part) { return piece.get(part); });
  end.done();
}

/// `before` is absent unless the old elements are wanted.
void start_accumulate(const ending& end, const origin& from, std::optional<origin> before, aim to,
                      MPI_Op op) {
  if (op == MPI_NO_OP && !before)
    fail(MPI_ERR_OP, "MPI_NO_OP is only for calls that fetch");
  if (!end.begin(to.rank))
    return end.done();
  const buffer operands = op == MPI_NO_OP ? buffer{} : buffer_of(from.at, from.count, from.type);
  if (op != MPI_NO_OP)
    cut_to(to.count, to.type, static_cast<MPI_Count>(operands.size()));
  const MPI_Count size = size_of(to.count, to.type);
  if (size == 0)
    return end.done();
  const accumulation what{op, type_of(to.type)};
  if (op != MPI_NO_OP)
    what.check_elements(type_of(from.type));
  buffer old;
  if (before) {
    cut_to(before->count, before->type, size);
    what.check_elements(type_of(before->type));
    old = buffer_of(before->at, before->count, before->type);
  }
  const place at{end.of, to};
  const auto start = [&](const place& piece, const buffer& given, const buffer& fetched) {
    return what.start(piece, given, before ? &fetched : nullptr);
  };
  if (!at.scattered())
    return end.take(at, start(at, operands, old), before.has_value());
  in_pieces(at, what.element_size(), operands, old, start);
  end.done();
}

/// The common case: the same plain elements on both sides, in memory that is mapped.
struct plain_access {
  [[gnu::always_inline]] bool find(const window_object& of, const origin& local, const aim& at) {
    if (local.type != at.type || local.count != at.count || at.rank == MPI_PROC_NULL ||
        !find_plain(local.at, local.count, local.type, bytes)) [[unlikely]]
      return false;
    owner = &of.accessible(at.rank);
    view = owner->mapped();
    const window_share& share = owner->share();
    MPI_Count start = 0;
    if (view == nullptr || __builtin_mul_overflow(at.displacement, share.unit, &start) ||
        start < 0 || start > share.size - std::ssize(bytes)) [[unlikely]]
      return false;
    offset = share.offset + start;
    return true;
  }

  byte_span bytes;
  target* owner = nullptr;
  const remote_window* view = nullptr;
  std::uint64_t offset = 0;
};

template <class Word>
void swap_if_equal(const place& at, const void* desired, const void* expected, void* before) {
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
  window_object& of = window_of(handle);
  if (plain_access plain;
      plain.find(of, {from, count, type}, {rank, displacement, target_count, target_type}))
    plain.owner->keep(plain.view->put_synchronous(plain.offset, plain.bytes));
  else
    start_put({of}, {from, count, type}, {rank, displacement, target_count, target_type});
}

void rput(const void* from, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
          MPI_Count target_count, MPI_Datatype target_type, MPI_Win handle, MPI_Request* made) {
  start_put({window_of(handle), made}, {from, count, type},
            {rank, displacement, target_count, target_type});
}

[[gnu::always_inline]] inline void get(void* into, MPI_Count count, MPI_Datatype type, int rank,
                                       MPI_Aint displacement, MPI_Count target_count,
                                       MPI_Datatype target_type, MPI_Win handle) {
  window_object& of = window_of(handle);
  if (plain_access plain;
      plain.find(of, {into, count, type}, {rank, displacement, target_count, target_type}))
    plain.owner->keep(plain.view->get(plain.offset, plain.bytes));
  else
    start_get({of}, {into, count, type}, {rank, displacement, target_count, target_type});
}

void rget(void* into, MPI_Count count, MPI_Datatype type, int rank, MPI_Aint displacement,
          MPI_Count target_count, MPI_Datatype target_type, MPI_Win handle, MPI_Request* made) {
  start_get({window_of(handle), made}, {into, count, type},
            {rank, displacement, target_count, target_type});
}

void accumulate(const void* from, MPI_Count count, MPI_Datatype type, int rank,
                MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type, MPI_Op op,
                MPI_Win handle) {
  start_accumulate({window_of(handle)}, {from, count, type}, {},
                   {rank, displacement, target_count, target_type}, op);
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
                   origin{before, result_count, result_type},
                   {rank, displacement, target_count, target_type}, op);
}

void rget_accumulate(const void* from, MPI_Count count, MPI_Datatype type, void* before,
                     MPI_Count result_count, MPI_Datatype result_type, int rank,
                     MPI_Aint displacement, MPI_Count target_count, MPI_Datatype target_type,
                     MPI_Op op, MPI_Win handle, MPI_Request* made) {
  start_accumulate({window_of(handle), made}, {from, count, type},
                   origin{before, result_count, result_type},
                   {rank, displacement, target_count, target_type}, op);
}

void fetch_and_op(const void* from, void* before, MPI_Datatype type, int rank,
                  MPI_Aint displacement, MPI_Op op, MPI_Win handle) {
  predefined_type(type);
  get_accumulate(from, 1, type, before, 1, type, rank, displacement, 1, type, op, handle);
}

// It waits for the answer, which a program needs before its next step anyway.
void compare_and_swap(const void* desired, const void* expected, void* before, MPI_Datatype handle,
                      int rank, MPI_Aint displacement, MPI_Win win) {
  window_object& of = window_of(win);
  const type_object& type = predefined_type(handle);
  if (type.bits > encoding::unsigned_integer || type.basic_count != 1 || type.size > 8)
    fail(MPI_ERR_TYPE, "{} is no integer of up to 8 bytes", type.name.c_str());
  if (!ending{of}.begin(rank))
    return;
  if (desired == nullptr || expected == nullptr || before == nullptr)
    fail(MPI_ERR_BUFFER, "a buffer is null");
  const auto swap = type.size == 8   ? swap_if_equal<std::uint64_t>
                    : type.size == 4 ? swap_if_equal<std::uint32_t>
                    : type.size == 2 ? swap_if_equal<std::uint16_t>
                                     : swap_if_equal<std::uint8_t>;
  swap({of, {rank, displacement, 1, handle}}, desired, expected, before);
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

TUTTI_MPI_FLATTEN(MPI_Put);
TUTTI_MPI_FLATTEN(MPI_Get);

#include "accesses.entries"
