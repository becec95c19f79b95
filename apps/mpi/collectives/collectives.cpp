// The collectives that Tutti's communicator has too. Each call here only checks its arguments and
// describes its buffers.

#include "apps/mpi/base/entry_point.hpp"
#include "apps/mpi/collectives/parts.hpp"
#include "apps/mpi/datatypes/reduction_ops.hpp"
#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

/// Cancelling a collective is an error in MPI, and one that another rank cancelled has failed.
struct collective_operation : single_operation<void> {
  void cancel() const { fail(MPI_ERR_REQUEST, "a collective cannot be cancelled"); }

  [[gnu::always_inline]] void finish(MPI_Status* into) {
    set_empty_status(into);
    must(posted.wait());
  }
};

/// Runs `post(ranks, options)`, which holds copies of its buffers' descriptions.
template <class Mode>
[[gnu::always_inline]] inline void collective(Mode how, comm_object& comm, const auto& post) {
  if constexpr (std::is_same_v<Mode, persistent>) {
    // Ranks may start persistent collectives in different orders, so each has a key of its own.
    const key name{internal_bit | comm.persistent_count++};
    run(how, comm, [post, name, &comm] { return collective_operation{post(comm.ranks, name)}; });
  } else {
    run(how, comm, [&] { return collective_operation{post(comm.ranks, call_options{})}; });
  }
}

/// Empty for `MPI_IN_PLACE`.
using maybe_buffer = std::optional<buffer>;
using maybe_parts = std::optional<parted<byte_span>>;

maybe_buffer unless_in_place(const void* at, MPI_Count count, MPI_Datatype type) {
  return at == MPI_IN_PLACE ? maybe_buffer{} : buffer_of(at, count, type);
}

// Each of these calls `use` with the buffer as Tutti takes it.

[[gnu::always_inline]] inline request<void> with_buffers(const buffer& given, auto use) {
  return given.visit(use);
}

request<void> with_buffers(const parted<byte_span>& given, auto use) {
  return use(given);
}

request<void> with_buffers(const parted<byte_span>* given, auto use) {
  return use(*given);
}

/// Calls `use(input, output)`. Without an input, that is `in_place`.
template <class Input>
[[gnu::always_inline]] inline request<void> with_buffers(const std::optional<Input>& input,
                                                         const auto& output, auto use) {
  return with_buffers(output, [&](const auto& out) {
    return input ? with_buffers(*input, [&](const auto& in) { return use(in, out); })
                 : use(in_place, out);
  });
}

/// What a rank does in a collective that has a root.
struct root_role {
  root_role(const comm_object& comm, int given)
      : root(given), is_root(given == (comm.inter ? MPI_ROOT : comm.rank())), has_part(given >= 0) {
    if (comm.inter && (given == MPI_ROOT || given == MPI_PROC_NULL))
      root = is_root ? this_root : other_root;
    else if (given < 0 || given >= comm.peers) [[unlikely]]
      fail(MPI_ERR_ROOT, "the root is {}, but the ranks are 0 to {}", given, comm.peers - 1);
  }

  /// This rank's own part. The ranks in the root group of an intercommunicator have none.
  maybe_buffer own_part(const void* at, MPI_Count count, MPI_Datatype type) const {
    if (!has_part)
      return buffer{};
    return is_root ? unless_in_place(at, count, type) : buffer_of(at, count, type);
  }

  rank root;
  bool is_root;
  bool has_part;
};

buffer equal_parts(const comm_object& comm, const void* at, MPI_Count count, MPI_Datatype type) {
  return buffer_of(at, times(count, comm.peers), type);
}

/// Only a persistent collective needs its parts after the call, and so gets a copy.
auto parts_for(auto how, const parted<byte_span>& kept) {
  if constexpr (std::is_same_v<decltype(how), persistent>)
    return kept;
  else
    return &kept;
}

/// `kept` is one of the communicator's two.
auto uneven_parts(auto how, const comm_object& comm, parted<byte_span>& kept, const void* at,
                  const auto* counts, const auto* displacements, MPI_Datatype type) {
  describe_parts(kept, at, comm.peers, counts, displacements, type);
  return parts_for(how, kept);
}

/// For the buffer that only the root uses.
auto no_parts(auto how) {
  static const parted<byte_span> none{};
  return parts_for(how, none);
}

void run_gather(auto how, comm_object& comm, rank root, maybe_buffer own, auto all) {
  collective(how, comm,
             [root, own = std::move(own), all = std::move(all)](const communicator& ranks,
                                                                call_options options) {
               return with_buffers(own, all, [&](const auto& in, const auto& out) {
                 return ranks.gather(root, in, out, options);
               });
             });
}

void run_scatter(auto how, comm_object& comm, rank root, auto all, maybe_buffer own) {
  collective(how, comm,
             [root, own = std::move(own), all = std::move(all)](const communicator& ranks,
                                                                call_options options) {
               return with_buffers(all, [&](const auto& in) {
                 if (!own)
                   return ranks.scatter(root, in_place, in, options);
                 return with_buffers(
                     *own, [&](const auto& out) { return ranks.scatter(root, in, out, options); });
               });
             });
}

void run_allgather(auto how, comm_object& comm, maybe_buffer own, auto all) {
  collective(how, comm,
             [own = std::move(own), all = std::move(all)](const communicator& ranks,
                                                          call_options options) {
               return with_buffers(own, all, [&](const auto& in, const auto& out) {
                 return ranks.allgather(in, out, options);
               });
             });
}

void run_alltoall(auto how, comm_object& comm, auto input, auto output) {
  collective(how, comm,
             [input = std::move(input), output = std::move(output)](const communicator& ranks,
                                                                    call_options options) {
               return with_buffers(input, output, [&](const auto& in, const auto& out) {
                 return ranks.alltoall(in, out, options);
               });
             });
}

[[gnu::noinline]] void run_reduction_slow(auto how, comm_object& comm, const void* from, void* into,
                                          MPI_Count count, MPI_Datatype type, MPI_Op op,
                                          auto post) {
  reduction plan = reduction_of(op, type);
  collective(how, comm,
             [post, input = from == MPI_IN_PLACE ? maybe_buffer{} : plan.buffer_at(from, count),
              output = plan.buffer_at(into, count),
              combine = std::move(plan.how)](const communicator& ranks, call_options options) {
               return with_buffers(input, output, [&](const auto& in, const auto& out) {
                 return post(ranks, in, out, combine, options);
               });
             });
}

/// Runs `post(ranks, input, output, reducer, options)`.
[[gnu::always_inline]] inline void run_reduction(auto how, comm_object& comm, const void* from,
                                                 void* into, MPI_Count count, MPI_Datatype type,
                                                 MPI_Op op, auto post) {
  byte_span output;
  if (from != nullptr && find_plain(into, count, type, output)) [[likely]] {
    if (const auto* combine = built_in_for(op, type_of(type))) [[likely]] {
      // Tutti takes two buffers that are the same as one in place.
      const byte_span input{displaced(from == MPI_IN_PLACE ? into : from, 0), output.size()};
      return collective(how, comm, [=](const communicator& ranks, call_options options) {
        return post(ranks, input, output, *combine, options);
      });
    }
  }
  run_reduction_slow(how, comm, from, into, count, type, op, post);
}

/// `cut` turns a buffer into all the parts of the input.
void run_reduce_scatter(auto how, comm_object& comm, const void* from, void* into, MPI_Count own,
                        MPI_Count total, const reduction& plan, auto cut) {
  const bool replaces = from == MPI_IN_PLACE;
  collective(how, comm,
             [replaces, cut, input = plan.buffer_at(replaces ? into : from, total),
              output = plan.buffer_at(into, own),
              combine = plan.how](const communicator& ranks, call_options options) {
               return with_buffers(output, [&](const auto& out) {
                 // In place, the result goes to the front of the buffer, over other ranks' inputs.
                 // So the input is copied.
                 if (replaces)
                   return ranks.reduce_scatter(cut(input.packed()), out, combine, options);
                 return with_buffers(input, [&](auto in) {
                   return ranks.reduce_scatter(cut(std::move(in)), out, combine, options);
                 });
               });
             });
}

namespace calls {

void barrier(auto how, MPI_Comm comm) {
  collective(how, comm_of(comm), [](const communicator& ranks, call_options options) {
    return ranks.barrier(options);
  });
}

void bcast(auto how, void* at, MPI_Count count, MPI_Datatype type, int root, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  const root_role ours{comm, root};
  collective(
      how, comm,
      [root = ours.root, data = root == MPI_PROC_NULL ? buffer{} : buffer_of(at, count, type)](
          const communicator& ranks, call_options options) {
        return data.visit([&](const auto& all) { return ranks.broadcast(root, all, options); });
      });
}

void gather(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type, void* into,
            MPI_Count count, MPI_Datatype type, int root, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  const root_role ours{comm, root};
  run_gather(how, comm, ours.root, ours.own_part(from, sent, sent_type),
             ours.is_root ? equal_parts(comm, into, count, type) : buffer{});
}

void gatherv(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type, void* into,
             const auto* counts, const auto* displacements, MPI_Datatype type, int root,
             MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  const root_role ours{comm, root};
  run_gather(how, comm, ours.root, ours.own_part(from, sent, sent_type),
             ours.is_root
                 ? uneven_parts(how, comm, comm.uneven_output, into, counts, displacements, type)
                 : no_parts(how));
}

void scatter(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type, void* into,
             MPI_Count count, MPI_Datatype type, int root, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  const root_role ours{comm, root};
  run_scatter(how, comm, ours.root,
              ours.is_root ? equal_parts(comm, from, sent, sent_type) : buffer{},
              ours.own_part(into, count, type));
}

void scatterv(auto how, const void* from, const auto* counts, const auto* displacements,
              MPI_Datatype sent_type, void* into, MPI_Count count, MPI_Datatype type, int root,
              MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  const root_role ours{comm, root};
  run_scatter(how, comm, ours.root,
              ours.is_root ? uneven_parts(how, comm, comm.uneven_input, from, counts, displacements,
                                          sent_type)
                           : no_parts(how),
              ours.own_part(into, count, type));
}

void allgather(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type, void* into,
               MPI_Count count, MPI_Datatype type, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  run_allgather(how, comm, unless_in_place(from, sent, sent_type),
                equal_parts(comm, into, count, type));
}

void allgatherv(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type, void* into,
                const auto* counts, const auto* displacements, MPI_Datatype type, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  run_allgather(how, comm, unless_in_place(from, sent, sent_type),
                uneven_parts(how, comm, comm.uneven_output, into, counts, displacements, type));
}

void alltoall(auto how, const void* from, MPI_Count sent, MPI_Datatype sent_type, void* into,
              MPI_Count count, MPI_Datatype type, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  run_alltoall(how, comm,
               from == MPI_IN_PLACE ? maybe_buffer{} : equal_parts(comm, from, sent, sent_type),
               equal_parts(comm, into, count, type));
}

void alltoallv(auto how, const void* from, const auto* sent, const auto* sent_displacements,
               MPI_Datatype sent_type, void* into, const auto* counts, const auto* displacements,
               MPI_Datatype type, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  std::optional<decltype(no_parts(how))> input;
  if (from != MPI_IN_PLACE)
    input = uneven_parts(how, comm, comm.uneven_input, from, sent, sent_displacements, sent_type);
  run_alltoall(how, comm, std::move(input),
               uneven_parts(how, comm, comm.uneven_output, into, counts, displacements, type));
}

void alltoallw(auto how, const void* from, const auto* sent, const auto* sent_displacements,
               const MPI_Datatype* sent_types, void* into, const auto* counts,
               const auto* displacements, const MPI_Datatype* types, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  const auto all_of = [&](const void* at, const auto*... each) {
    return part_list{at, comm.peers, part_by_type(comm.peers, each...)}.whole();
  };
  run_alltoall(how, comm,
               from == MPI_IN_PLACE ? maybe_parts{}
                                    : all_of(from, sent, sent_displacements, sent_types),
               all_of(into, counts, displacements, types));
}

[[gnu::noinline]] void reduce_slow(auto how, comm_object& comm, const void* from, void* into,
                                   MPI_Count count, MPI_Datatype type, MPI_Op op, int root) {
  const root_role ours{comm, root};
  // A rank that passes `MPI_PROC_NULL` need not know what the others reduce.
  const bool unknown = root == MPI_PROC_NULL && (op == MPI_OP_NULL || type == MPI_DATATYPE_NULL);
  const reduction plan = unknown ? reduction_of(MPI_SUM, MPI_INT) : reduction_of(op, type);
  const MPI_Count scaled = times(count, plan.scale);
  collective(how, comm,
             [root = ours.root, input = ours.own_part(from, scaled, plan.type),
              output = ours.is_root ? plan.buffer_at(into, count) : buffer{},
              combine = plan.how](const communicator& ranks, call_options options) {
               return with_buffers(input, output, [&](const auto& in, const auto& out) {
                 return ranks.reduce(root, in, out, combine, options);
               });
             });
}

[[gnu::always_inline]] inline void reduce(auto how, const void* from, void* into, MPI_Count count,
                                          MPI_Datatype type, MPI_Op op, int root, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  byte_span input;
  byte_span output;
  if (!comm.inter && root >= 0 && root < comm.peers && find_plain(from, count, type, input) &&
      (root != comm.rank() || find_plain(into, count, type, output))) [[likely]] {
    if (const auto* combine = built_in_for(op, type_of(type))) [[likely]] {
      return collective(how, comm, [=](const communicator& ranks, call_options options) {
        return ranks.reduce(root, input, output, *combine, options);
      });
    }
  }
  reduce_slow(how, comm, from, into, count, type, op, root);
}

[[gnu::always_inline]] inline void allreduce(auto how, const void* from, void* into,
                                             MPI_Count count, MPI_Datatype type, MPI_Op op,
                                             MPI_Comm comm) {
  run_reduction(
      how, comm_of(comm), from, into, count, type, op,
      [](const communicator& ranks, const auto&... rest) { return ranks.allreduce(rest...); });
}

void scan(auto how, const void* from, void* into, MPI_Count count, MPI_Datatype type, MPI_Op op,
          MPI_Comm comm) {
  run_reduction(how, intra_of(comm), from, into, count, type, op,
                [](const communicator& ranks, const auto&... rest) { return ranks.scan(rest...); });
}

void exscan(auto how, const void* from, void* into, MPI_Count count, MPI_Datatype type, MPI_Op op,
            MPI_Comm handle) {
  comm_object& comm = intra_of(handle);
  // Rank 0 need have no output, and Tutti does not write to it.
  const bool idle = comm.rank() == 0 && from != MPI_IN_PLACE;
  run_reduction(
      how, comm, idle ? MPI_IN_PLACE : from, idle ? const_cast<void*>(from) : into, count, type, op,
      [](const communicator& ranks, const auto&... rest) { return ranks.exscan(rest...); });
}

void reduce_scatter_block(auto how, const void* from, void* into, MPI_Count count,
                          MPI_Datatype type, MPI_Op op, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  run_reduce_scatter(how, comm, from, into, count, times(count, comm.ranks.size()),
                     reduction_of(op, type), [](auto all) { return all; });
}

void reduce_scatter(auto how, const void* from, void* into, const auto* counts, MPI_Datatype type,
                    MPI_Op op, MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  byte_span output;
  if (describe_adjacent_parts(comm.uneven_input, from, comm.ranks.size(), counts, type) &&
      find_plain(into, counts[comm.rank()], type, output)) [[likely]] {
    if (const auto* combine = built_in_for(op, type_of(type))) [[likely]] {
      return collective(how, comm,
                        [=, input = parts_for(how, comm.uneven_input)](const communicator& ranks,
                                                                       call_options options) {
                          return with_buffers(input, [&](const auto& in) {
                            return ranks.reduce_scatter(in, output, *combine, options);
                          });
                        });
    }
  }
  const reduction plan = reduction_of(op, type);
  std::vector<std::size_t> sizes;
  MPI_Count total = 0;
  for (const MPI_Count count : array_of(counts, comm.ranks.size())) {
    sizes.push_back(times(times(count, plan.scale), committed_type(plan.type, count).size));
    total = plus(total, count);
  }
  run_reduce_scatter(how, comm, from, into, counts[comm.rank()], total, plan,
                     [sizes](auto all) { return in_parts(std::move(all), sizes); });
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

TUTTI_MPI_FLATTEN(MPI_Barrier);
TUTTI_MPI_FLATTEN(MPI_Bcast);
TUTTI_MPI_FLATTEN(MPI_Reduce);
TUTTI_MPI_FLATTEN(MPI_Allreduce);
TUTTI_MPI_FLATTEN(MPI_Scan);
TUTTI_MPI_FLATTEN(MPI_Exscan);
TUTTI_MPI_FLATTEN(MPI_Gather);
TUTTI_MPI_FLATTEN(MPI_Gatherv);
TUTTI_MPI_FLATTEN(MPI_Scatter);
TUTTI_MPI_FLATTEN(MPI_Scatterv);
TUTTI_MPI_FLATTEN(MPI_Allgather);
TUTTI_MPI_FLATTEN(MPI_Allgatherv);
TUTTI_MPI_FLATTEN(MPI_Alltoall);
TUTTI_MPI_FLATTEN(MPI_Alltoallv);

#include "collectives.entries"
