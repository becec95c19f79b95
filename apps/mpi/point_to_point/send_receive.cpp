// Sends and receives. A buffer of a predefined type goes straight to Tutti's communicator, inlined
// into the entry point. Any other takes the functions that end in `_slow`.

#include "apps/mpi/base/entry_point.hpp"
#include "apps/mpi/point_to_point/buffered_send.hpp"
#include "apps/mpi/point_to_point/envelope.hpp"
#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

enum class send_mode : std::uint8_t { standard, synchronous };

send_operation post_send(envelope to, const buffer& data, send_mode mode = send_mode::standard) {
  if (to.skips())
    return {};
  auto posted = data.visit([&](const auto& bytes) {
    const communicator& ranks = to.comm->ranks;
    return mode == send_mode::standard ? ranks.send(to.peer, to.exact_tag(), bytes)
                                       : ranks.send_synchronous(to.peer, to.exact_tag(), bytes);
  });
  return {{{std::move(posted)}}, to.peer};
}

/// For a blocking call, which nobody can cancel.
[[gnu::always_inline]] inline request<void> post_without_recall(envelope to, byte_span bytes) {
  return request<void>{send_without_recall(to.comm->ranks, to.peer, to.exact_tag(), bytes)};
}

[[gnu::noinline]] void complete_send_slow(envelope to, request<void> posted) {
  complete(send_operation{{{std::move(posted)}}, to.peer}, *to.comm, MPI_STATUS_IGNORE);
}

[[gnu::always_inline]] inline void complete_send(envelope to, request<void>& posted) {
  if (!request_access::base(posted)->succeeded()) [[unlikely]]
    complete_send_slow(to, std::move(posted));
}

receive_operation post_receive(envelope from, const buffer& into) {
  if (from.skips())
    return {};
  return {{into.visit([&](const auto& bytes) {
            return from.comm->ranks.receive(from.sources(), from.tags(), bytes);
          })},
          into.size(),
          from.peer};
}

/// Nothing is read or written for `MPI_PROC_NULL`, so any buffer will do.
buffer buffer_for(envelope other, const void* at, MPI_Count count, MPI_Datatype type) {
  return buffer_of(at, other.is_null() ? std::min<MPI_Count>(count, 0) : count, type);
}

[[gnu::noinline]] void send_slow(auto how, envelope to, const void* from, MPI_Count count,
                                 MPI_Datatype type, send_mode mode) {
  run(how, *to.comm,
      [to, mode, data = buffer_for(to, from, count, type)] { return post_send(to, data, mode); });
}

[[gnu::noinline]] receive_operation receive_slow(envelope from, void* into, MPI_Count count,
                                                 MPI_Datatype type) {
  return post_receive(from, buffer_for(from, into, count, type));
}

[[gnu::always_inline]] inline receive_operation start_receive(envelope from, void* into,
                                                              MPI_Count count, MPI_Datatype type) {
  byte_span bytes;
  if (from.is_null() || !find_plain(into, count, type, bytes)) [[unlikely]]
    return receive_slow(from, into, count, type);
  return {{from.comm->ranks.receive(from.sources(), from.tags(), bytes)}, bytes.size(), from.peer};
}

[[gnu::noinline]] void sendrecv_slow(envelope to, const void* sent, MPI_Count sent_count,
                                     MPI_Datatype sent_type, envelope from, void* into,
                                     MPI_Count count, MPI_Datatype type, MPI_Status* status) {
  const buffer data = buffer_for(to, sent, sent_count, sent_type);
  auto incoming = start_receive(from, into, count, type);
  complete(post_send(to, data), *to.comm, MPI_STATUS_IGNORE);
  complete(incoming, *to.comm, status);
}

exchange_operation post_exchange(envelope to, const buffer& data, envelope from,
                                 const buffer& into) {
  exchange_operation both;
  both.receives.push_back(post_receive(from, into));
  both.sends.push_back(post_send(to, data));
  return both;
}

/// The one buffer of a call that sends it and replaces it.
buffer replaced_buffer(envelope to, envelope from, void* at, MPI_Count count, MPI_Datatype type) {
  return buffer_for(to.is_null() ? from : to, at, count, type);
}

namespace calls {

[[gnu::always_inline]] inline void send(auto how, const void* from, MPI_Count count,
                                        MPI_Datatype type, int peer, int tag_value, MPI_Comm comm) {
  const envelope to = send_envelope(comm, peer, tag_value);
  byte_span bytes;
  if (to.is_null() || !find_plain(from, count, type, bytes)) [[unlikely]]
    return send_slow(how, to, from, count, type, send_mode::standard);
  if constexpr (std::is_same_v<decltype(how), blocking>) {
    auto posted = post_without_recall(to, bytes);
    complete_send(to, posted);
  } else {
    run(how, *to.comm, [to, bytes] {
      return send_operation{{{to.comm->ranks.send(to.peer, to.exact_tag(), bytes)}}, to.peer};
    });
  }
}

void ssend(auto how, const void* from, MPI_Count count, MPI_Datatype type, int peer, int tag_value,
           MPI_Comm comm) {
  send_slow(how, send_envelope(comm, peer, tag_value), from, count, type, send_mode::synchronous);
}

void rsend(auto how, const void* from, MPI_Count count, MPI_Datatype type, int peer, int tag_value,
           MPI_Comm comm) {
  send_slow(how, send_envelope(comm, peer, tag_value), from, count, type, send_mode::standard);
}

void bsend(auto how, const void* from, MPI_Count count, MPI_Datatype type, int peer, int tag_value,
           MPI_Comm comm) {
  const envelope to = send_envelope(comm, peer, tag_value);
  run(how, *to.comm, [to, data = buffer_for(to, from, count, type)] {
    return to.is_null() ? buffered_send_operation{}
                        : send_buffered(*to.comm, to.peer, to.exact_tag(), data);
  });
}

[[gnu::always_inline]] inline void recv(void* into, MPI_Count count, MPI_Datatype type, int peer,
                                        int tag_value, MPI_Comm comm, MPI_Status* status) {
  const envelope from = receive_envelope(comm, peer, tag_value);
  complete(start_receive(from, into, count, type), *from.comm, status);
}

[[gnu::always_inline]] inline void irecv(void* into, MPI_Count count, MPI_Datatype type, int peer,
                                         int tag_value, MPI_Comm comm, MPI_Request* started) {
  const envelope from = receive_envelope(comm, peer, tag_value);
  run(immediate{started}, *from.comm, [&] { return start_receive(from, into, count, type); });
}

void recv_init(void* into, MPI_Count count, MPI_Datatype type, int peer, int tag_value,
               MPI_Comm comm, MPI_Request* made) {
  const envelope from = receive_envelope(comm, peer, tag_value);
  run(persistent{made}, *from.comm,
      [from, data = buffer_for(from, into, count, type)] { return post_receive(from, data); });
}

[[gnu::always_inline]] inline void sendrecv(const void* sent, MPI_Count sent_count,
                                            MPI_Datatype sent_type, int receiver, int send_tag,
                                            void* into, MPI_Count count, MPI_Datatype type,
                                            int sender, int tag_value, MPI_Comm comm,
                                            MPI_Status* status) {
  const envelope to = send_envelope(comm, receiver, send_tag);
  const envelope from = receive_envelope(comm, sender, tag_value);
  byte_span out;
  byte_span in;
  if (to.is_null() || from.is_null() || !find_plain(sent, sent_count, sent_type, out) ||
      !find_plain(into, count, type, in)) [[unlikely]]
    return sendrecv_slow(to, sent, sent_count, sent_type, from, into, count, type, status);
  // The receive is posted while the message travels.
  auto outgoing = post_without_recall(to, out);
  receive_operation incoming{
      {from.comm->ranks.receive(from.sources(), from.tags(), in)}, in.size(), from.peer};
  complete_send(to, outgoing);
  complete(incoming, *to.comm, status);
}

void isendrecv(const void* sent, MPI_Count sent_count, MPI_Datatype sent_type, int receiver,
               int send_tag, void* into, MPI_Count count, MPI_Datatype type, int sender,
               int tag_value, MPI_Comm comm, MPI_Request* started) {
  const envelope to = send_envelope(comm, receiver, send_tag);
  const envelope from = receive_envelope(comm, sender, tag_value);
  run(immediate{started}, *to.comm, [&] {
    return post_exchange(to, buffer_for(to, sent, sent_count, sent_type), from,
                         buffer_for(from, into, count, type));
  });
}

void sendrecv_replace(void* both, MPI_Count count, MPI_Datatype type, int receiver, int send_tag,
                      int sender, int tag_value, MPI_Comm comm, MPI_Status* status) {
  const buffer data = replaced_buffer(send_envelope(comm, receiver, send_tag),
                                      receive_envelope(comm, sender, tag_value), both, count, type);
  boost::container::small_vector<std::byte, 256> copy(data.size(), boost::container::default_init);
  data.pack_into({copy.data(), copy.size()});
  sendrecv(copy.data(), std::ssize(copy), MPI_BYTE, receiver, send_tag, both, count, type, sender,
           tag_value, comm, status);
}

void isendrecv_replace(void* both, MPI_Count count, MPI_Datatype type, int receiver, int send_tag,
                       int sender, int tag_value, MPI_Comm comm, MPI_Request* started) {
  run(immediate{started}, comm_of(comm), [&] {
    const envelope to = send_envelope(comm, receiver, send_tag);
    const envelope from = receive_envelope(comm, sender, tag_value);
    const buffer data = replaced_buffer(to, from, both, count, type);
    auto copy = data.packed();
    exchange_operation posted = post_exchange(to, {copy}, from, data);
    posted.copy = std::move(copy);
    return posted;
  });
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

TUTTI_MPI_FLATTEN(MPI_Send);
TUTTI_MPI_FLATTEN(MPI_Isend);
TUTTI_MPI_FLATTEN(MPI_Recv);
TUTTI_MPI_FLATTEN(MPI_Irecv);
TUTTI_MPI_FLATTEN(MPI_Sendrecv);

#include "send_receive.entries"
