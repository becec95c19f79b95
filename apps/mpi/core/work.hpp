#pragma once

#include "apps/mpi/core/waiting.hpp"

namespace tutti::detail::mpi {

// -- Statuses. Nothing here sets MPI_ERROR, and `into` may be MPI_STATUS_IGNORE. ------------------

inline void set_status(MPI_Status* into, int source, int label, std::uint64_t bytes) {
  if (into == MPI_STATUS_IGNORE)
    return;
  into->MPI_SOURCE = source;
  into->MPI_TAG = label;
  std::memcpy(into->MPI_internal, &bytes, sizeof bytes);
  into->MPI_internal[2] = 0;
}

inline void set_status(MPI_Status* into, const status& of) {
  set_status(into, of.source.value(), static_cast<int>(of.tag.value()), of.size.value());
}

inline void set_empty_status(MPI_Status* into) {
  set_status(into, MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
}

inline void set_null_status(MPI_Status* into) {
  set_status(into, MPI_PROC_NULL, MPI_ANY_TAG, 0);
}

inline auto& cancelled_flag(auto& of) {
  return of.MPI_internal[2];
}

// -- Work: what one call has posted to Tutti ------------------------------------------------------

// Work that is a message also has `partner`, which gives that of its `pending` request: see
// `awaited`.

/// An empty request stands for work that was done at once, such as a message to `MPI_PROC_NULL`.
template <class T>
struct single {
  std::optional<request_view> pending() const {
    return posted.ended() ? std::nullopt : std::optional<request_view>{posted};
  }
  void cancel() const { posted.cancel(); }

  request<T> posted;
};

struct plain_work : single<void> {
  [[gnu::always_inline]] void finish(MPI_Status* into) {
    set_empty_status(into);
    if (posted.valid())
      if (const auto outcome = posted.wait(); !outcome) [[unlikely]]
        finish_badly(outcome.error(), into);
  }

  /// Returns only if the work was cancelled.
  [[gnu::cold]] static void finish_badly(const error& why, MPI_Status* into);
};

/// What `MPI_Cancel` does to a send that succeeds all the same, as a small one does at once.
class recalling {
public:
  bool wanted() const { return state_ != state::unwanted; }

  /// Comes before the send itself is cancelled.
  void want(request_view send);

  std::optional<request_view> pending(request_view send);

  /// Waits for both, and sets the flag in the status if the message will never be received.
  void finish(request_view send, MPI_Status* into);

private:
  enum class state : std::uint8_t { unwanted, wanted, asked, too_late, recalled };

  request<bool> asked_;
  state state_ = state::unwanted;
};

struct sending : plain_work {
  std::optional<request_view> pending() {
    return recall.wanted() ? recall.pending(posted) : plain_work::pending();
  }

  int partner() const { return recall.wanted() ? MPI_PROC_NULL : receiver; }

  void cancel() {
    recall.want(posted);
    posted.cancel();
  }

  [[gnu::always_inline]] void finish(MPI_Status* into) {
    plain_work::finish(into);
    if (recall.wanted()) [[unlikely]]
      recall.finish(posted, into);
  }

  int receiver = MPI_PROC_NULL;
  recalling recall;
};

struct receiving : single<status> {
  int partner() const { return sender; }

  [[gnu::always_inline]] void finish(MPI_Status* into) {
    if (!posted.valid()) [[unlikely]]
      return set_null_status(into);
    if (const auto outcome = posted.wait()) [[likely]]
      set_status(into, *outcome);
    else
      finish_badly(outcome.error(), into);
  }

  [[gnu::cold]] void finish_badly(const error& why, MPI_Status* into) const;

  /// The size of the buffer.
  std::size_t room = 0;
  int sender = MPI_PROC_NULL;
};

/// Several messages. Its status is that of the last receive.
struct exchange {
  std::optional<request_view> pending() const;
  int partner() const;
  void cancel() const;
  void finish(MPI_Status* into);

  /// Memory that the sends borrow.
  std::vector<std::byte> copy;
  std::vector<sending> sends;
  std::vector<receiving> receives;
};

template <class Work>
int partner_of(const Work& work) {
  if constexpr (requires { work.partner(); })
    return work.partner();
  else
    return MPI_PROC_NULL;
}

/// Finishes the work of a blocking call.
template <class Work>
[[gnu::always_inline]] inline void complete(Work&& work, comm_object& comm, MPI_Status* into) {
  if constexpr (requires { work.partner(); })
    while (const auto next = work.pending())
      await(awaited_on(comm, *next, work.partner()));
  work.finish(into);
}

} // namespace tutti::detail::mpi
