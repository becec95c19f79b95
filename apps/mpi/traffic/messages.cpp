#include "apps/mpi/core/datatype.hpp"
#include "apps/mpi/core/request.hpp"

namespace tutti::detail::mpi {

namespace {

using std::chrono::milliseconds;

/// The other end of a message, once checked.
struct address {
  bool is_null() const { return peer == MPI_PROC_NULL; }
  tag exact_tag() const { return tag{static_cast<std::uint32_t>(label)}; }
  source_filter sources() const {
    return peer == MPI_ANY_SOURCE ? any_source : source_filter{peer};
  }
  tag_filter tags() const { return label == MPI_ANY_TAG ? any_tag : tag_filter{exact_tag()}; }

  comm_object* comm;
  int peer;
  int label;
};

/// Passes what is not a rank and a tag only if it is `MPI_PROC_NULL` or an allowed wildcard.
[[gnu::noinline]] void check_unusual(int peers, int peer, int label, bool wildcards) {
  if ((peer < 0 || peer >= peers) && peer != MPI_PROC_NULL &&
      !(wildcards && peer == MPI_ANY_SOURCE))
    fail(MPI_ERR_RANK, "the rank is {}, but the ranks are 0 to {}", peer, peers - 1);
  if (label < 0 && !(wildcards && label == MPI_ANY_TAG))
    fail(MPI_ERR_TAG, "the tag is {}", label);
}

[[gnu::always_inline]] inline address address_of(MPI_Comm handle, int peer, int label,
                                                 bool wildcards) {
  comm_object& comm = comm_of(handle);
  if (static_cast<unsigned>(peer) >= static_cast<unsigned>(comm.peers) || label < 0) [[unlikely]]
    check_unusual(comm.peers, peer, label, wildcards);
  return {&comm, peer, label};
}

[[gnu::always_inline]] inline address destination(MPI_Comm comm, int peer, int label) {
  return address_of(comm, peer, label, false);
}

[[gnu::always_inline]] inline address origin(MPI_Comm comm, int peer, int label) {
  return address_of(comm, peer, label, true);
}

enum class send_mode : std::uint8_t { standard, synchronous };

sending post_send(address to, const buffer& data, send_mode mode = send_mode::standard) {
  if (to.is_null())
    return {};
  auto posted = data.visit([&](const auto& bytes) {
    const communicator& ranks = to.comm->ranks;
    return mode == send_mode::standard ? ranks.send(to.peer, to.exact_tag(), bytes)
                                       : ranks.send_synchronous(to.peer, to.exact_tag(), bytes);
  });
  return {{{std::move(posted)}}, to.peer};
}

receiving post_receive(address from, const buffer& into) {
  if (from.is_null())
    return {};
  return {{into.visit([&](const auto& bytes) {
            return from.comm->ranks.receive(from.sources(), from.tags(), bytes);
          })},
          into.size(),
          from.peer};
}

/// Nothing is read or written for `MPI_PROC_NULL`, so any buffer will do.
buffer buffer_for(address other, const void* at, MPI_Count count, MPI_Datatype type) {
  return buffer_of(at, other.is_null() ? std::min<MPI_Count>(count, 0) : count, type);
}

template <class Mode>
[[gnu::noinline]] void send_any(Mode how, address to, const void* from, MPI_Count count,
                                MPI_Datatype type, send_mode mode) {
  run(how, *to.comm,
      [to, mode, data = buffer_for(to, from, count, type)] { return post_send(to, data, mode); });
}

[[gnu::noinline]] receiving receive_any(address from, void* into, MPI_Count count,
                                        MPI_Datatype type) {
  return post_receive(from, buffer_for(from, into, count, type));
}

[[gnu::always_inline]] inline receiving start_receive(address from, void* into, MPI_Count count,
                                                      MPI_Datatype type) {
  byte_span bytes;
  if (from.is_null() || !find_plain(into, count, type, bytes)) [[unlikely]]
    return receive_any(from, into, count, type);
  return {{from.comm->ranks.receive(from.sources(), from.tags(), bytes)}, bytes.size(), from.peer};
}

exchange post_exchange(address to, const buffer& data, address from, const buffer& into) {
  exchange both;
  both.receives.push_back(post_receive(from, into));
  both.sends.push_back(post_send(to, data));
  return both;
}

exchange post_replacing(address to, address from, void* at, MPI_Count count, MPI_Datatype type) {
  const buffer data = buffer_for(to.is_null() ? from : to, at, count, type);
  auto copy = data.packed();
  exchange both = post_exchange(to, {copy}, from, data);
  both.copy = std::move(copy);
  return both;
}

template <class T>
T await_probe(address from, request<T> posted) {
  await(awaited_on(*from.comm, posted, from.peer));
  return must(posted.wait());
}

/// What `probe(deadline)` finds now.
template <class Probe>
auto poll_probe(address from, Probe probe)
    -> std::optional<std::decay_t<decltype(*probe({}).wait())>> {
  // When the pool is full, a message waits at its sender and takes a round trip to find. So a
  // thread whose probes find nothing lets one of them linger now and then.
  using clock = std::chrono::steady_clock;
  thread_local clock::time_point linger_at = clock::time_point::max();
  const bool linger = linger_at != clock::time_point::max() && clock::now() >= linger_at;
  auto posted = probe(linger ? within(milliseconds{1}) : deadline{});
  if (!linger && !posted.test())
    posted.cancel();
  auto outcome = posted.wait();
  if (outcome && !linger)
    return std::move(*outcome);
  if (outcome) {
    linger_at = clock::now();
    return std::move(*outcome);
  }
  if (outcome.error().code() != errc::cancelled && outcome.error().code() != errc::timed_out)
    fail(outcome.error());
  if (linger || linger_at == clock::time_point::max())
    linger_at = clock::now() + milliseconds{200};
  if (const auto text = interruption_of(awaited_on(*from.comm, posted, from.peer)))
    throw problem{MPIX_ERR_PROC_FAILED, *text};
  note_idle_poll();
  return {};
}

struct message_object final : object {
  static constexpr object_kind own_kind = object_kind::message;
  using handle_type = MPI_Message;

  message_object(comm_object* of, matched_message&& taken)
      : object(own_kind), comm(of), message(std::move(taken)) {}

  ref<comm_object> comm;
  matched_message message;
};

void hand_out_message(address from, matched_message&& taken, MPI_Message* into,
                      MPI_Status* status) {
  set_status(status, taken.status());
  hand_out(into, make<message_object>(from.comm, std::move(taken)));
}

/// The receive of a message that a probe took, as a request on the message's communicator.
std::unique_ptr<request_object> receive_matched(void* into, MPI_Count count, MPI_Datatype type,
                                                MPI_Message* handle) {
  if (pointee(handle) == MPI_MESSAGE_NO_PROC) {
    *handle = MPI_MESSAGE_NULL;
    return std::make_unique<request_of<receiving>>(nullptr, receiving{});
  }
  const buffer data = buffer_of(into, count, type);
  const auto taken = take_back<message_object>(handle, MPI_MESSAGE_NULL);
  auto posted =
      data.visit([&](const auto& bytes) { return std::move(taken->message).receive(bytes); });
  return std::make_unique<request_of<receiving>>(taken->comm.get(),
                                                 receiving{{std::move(posted)}, data.size()});
}

namespace calls {

[[gnu::always_inline]] inline void send(auto how, const void* from, MPI_Count count,
                                        MPI_Datatype type, int peer, int label, MPI_Comm comm) {
  const address to = destination(comm, peer, label);
  byte_span bytes;
  if (to.is_null() || !find_plain(from, count, type, bytes)) [[unlikely]]
    return send_any(how, to, from, count, type, send_mode::standard);
  run(how, *to.comm, [to, bytes] {
    return sending{{{to.comm->ranks.send(to.peer, to.exact_tag(), bytes)}}, to.peer};
  });
}

void ssend(auto how, const void* from, MPI_Count count, MPI_Datatype type, int peer, int label,
           MPI_Comm comm) {
  send_any(how, destination(comm, peer, label), from, count, type, send_mode::synchronous);
}

void rsend(auto how, const void* from, MPI_Count count, MPI_Datatype type, int peer, int label,
           MPI_Comm comm) {
  send_any(how, destination(comm, peer, label), from, count, type, send_mode::standard);
}

void bsend(auto how, const void* from, MPI_Count count, MPI_Datatype type, int peer, int label,
           MPI_Comm comm) {
  const address to = destination(comm, peer, label);
  run(how, *to.comm, [to, data = buffer_for(to, from, count, type)] {
    return to.is_null() ? buffered_work{} : send_buffered(*to.comm, to.peer, to.exact_tag(), data);
  });
}

[[gnu::always_inline]] inline void recv(void* into, MPI_Count count, MPI_Datatype type, int peer,
                                        int label, MPI_Comm comm, MPI_Status* status) {
  const address from = origin(comm, peer, label);
  complete(start_receive(from, into, count, type), *from.comm, status);
}

[[gnu::always_inline]] inline void irecv(void* into, MPI_Count count, MPI_Datatype type, int peer,
                                         int label, MPI_Comm comm, MPI_Request* started) {
  const address from = origin(comm, peer, label);
  run(immediate{started}, *from.comm, [&] { return start_receive(from, into, count, type); });
}

void recv_init(void* into, MPI_Count count, MPI_Datatype type, int peer, int label, MPI_Comm comm,
               MPI_Request* made) {
  const address from = origin(comm, peer, label);
  run(persistent{made}, *from.comm,
      [from, data = buffer_for(from, into, count, type)] { return post_receive(from, data); });
}

void sendrecv(const void* sent, MPI_Count sent_count, MPI_Datatype sent_type, int receiver,
              int sent_label, void* into, MPI_Count count, MPI_Datatype type, int sender, int label,
              MPI_Comm comm, MPI_Status* status) {
  const address to = destination(comm, receiver, sent_label);
  const buffer data = buffer_for(to, sent, sent_count, sent_type);
  auto incoming = start_receive(origin(comm, sender, label), into, count, type);
  complete(post_send(to, data), *to.comm, MPI_STATUS_IGNORE);
  complete(incoming, *to.comm, status);
}

void isendrecv(const void* sent, MPI_Count sent_count, MPI_Datatype sent_type, int receiver,
               int sent_label, void* into, MPI_Count count, MPI_Datatype type, int sender,
               int label, MPI_Comm comm, MPI_Request* started) {
  const address to = destination(comm, receiver, sent_label);
  const address from = origin(comm, sender, label);
  run(immediate{started}, *to.comm, [&] {
    return post_exchange(to, buffer_for(to, sent, sent_count, sent_type), from,
                         buffer_for(from, into, count, type));
  });
}

void sendrecv_replace(void* both, MPI_Count count, MPI_Datatype type, int receiver, int sent_label,
                      int sender, int label, MPI_Comm comm, MPI_Status* status) {
  complete(post_replacing(destination(comm, receiver, sent_label), origin(comm, sender, label),
                          both, count, type),
           comm_of(comm), status);
}

void isendrecv_replace(void* both, MPI_Count count, MPI_Datatype type, int receiver, int sent_label,
                       int sender, int label, MPI_Comm comm, MPI_Request* started) {
  run(immediate{started}, comm_of(comm), [&] {
    return post_replacing(destination(comm, receiver, sent_label), origin(comm, sender, label),
                          both, count, type);
  });
}

void probe(int peer, int label, MPI_Comm comm, MPI_Status* status) {
  const address from = origin(comm, peer, label);
  if (from.is_null())
    return set_null_status(status);
  set_status(status, await_probe(from, from.comm->ranks.probe(from.sources(), from.tags())));
}

void iprobe(int peer, int label, MPI_Comm comm, int* flag, MPI_Status* status) {
  const address from = origin(comm, peer, label);
  pointee(flag) = from.is_null();
  if (from.is_null())
    return set_null_status(status);
  const auto found = poll_probe(from, [&](deadline limit) {
    return from.comm->ranks.probe(from.sources(), from.tags(), limit);
  });
  *flag = found.has_value();
  if (found)
    set_status(status, *found);
}

void mprobe(int peer, int label, MPI_Comm comm, MPI_Message* into, MPI_Status* status) {
  const address from = origin(comm, peer, label);
  pointee(into) = from.is_null() ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
  if (from.is_null())
    return set_null_status(status);
  hand_out_message(from,
                   await_probe(from, from.comm->ranks.matched_probe(from.sources(), from.tags())),
                   into, status);
}

void improbe(int peer, int label, MPI_Comm comm, int* flag, MPI_Message* into, MPI_Status* status) {
  const address from = origin(comm, peer, label);
  pointee(flag) = from.is_null();
  pointee(into) = from.is_null() ? MPI_MESSAGE_NO_PROC : MPI_MESSAGE_NULL;
  if (from.is_null())
    return set_null_status(status);
  auto found = poll_probe(from, [&](deadline limit) {
    return from.comm->ranks.matched_probe(from.sources(), from.tags(), limit);
  });
  *flag = found.has_value();
  if (found)
    hand_out_message(from, std::move(*found), into, status);
}

void mrecv(void* into, MPI_Count count, MPI_Datatype type, MPI_Message* message,
           MPI_Status* status) {
  const auto posted = receive_matched(into, count, type, message);
  try {
    posted->finish(status);
  } catch (const problem& what) {
    throw owned_problem{what, posted->owner};
  }
}

void imrecv(void* into, MPI_Count count, MPI_Datatype type, MPI_Message* message,
            MPI_Request* started) {
  auto& handle = pointee(started);
  handle = receive_matched(into, count, type, message).release()->handle();
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

TUTTI_MPI_FLATTEN(MPI_Send);
TUTTI_MPI_FLATTEN(MPI_Isend);
TUTTI_MPI_FLATTEN(MPI_Recv);
TUTTI_MPI_FLATTEN(MPI_Irecv);

#include "messages.entries"
