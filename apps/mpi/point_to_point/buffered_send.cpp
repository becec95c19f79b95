#include "apps/mpi/point_to_point/buffered_send.hpp"

#include "apps/mpi/requests/request.hpp"

#include <cstdio>
#include <map>

namespace tutti::detail::mpi {

struct buffered_message {
  /// Why the send has failed, unless the program has cancelled it. Call it once the send has ended.
  std::optional<error> loss() const {
    const auto outcome = wait_all(std::array<request_view, 1>{posted});
    if (outcome || outcome.error().code() == errc::cancelled)
      return {};
    return outcome.error();
  }

  /// Keeps the communicator alive, so that the receiver does not take it for freed while the
  /// message still waits here.
  communicator ranks;
  int receiver;
  request<std::vector<std::byte>> posted;
  MPI_Count charge = 0;
};

namespace {

/// Waits for the messages that were in a buffer, and fails if one is lost.
struct flush_operation {
  std::optional<request_view> pending() {
    for (; !messages.empty() && messages.back()->posted.ended(); messages.pop_back())
      if (!loss)
        loss = messages.back()->loss();
    return messages.empty() ? std::nullopt : std::optional<request_view>{messages.back()->posted};
  }

  void cancel() const {}

  void finish(MPI_Status* into) {
    while (const auto next = pending()) {
      try {
        await({*next, messages.back()->receiver, &messages.back()->ranks});
      } catch (const mpi_error& what) {
        if (what.code != MPIX_ERR_PROC_FAILED)
          throw;
        loss = error{errc::peer_left, "buffered send", what.cause};
      }
    }
    set_empty_status(into);
    if (loss)
      fail(*loss);
  }

  std::vector<std::shared_ptr<const buffered_message>> messages;
  std::optional<error> loss;
};

/// Accounts for the messages that use one attached buffer.
class send_buffer {
public:
  send_buffer(void* given, MPI_Count capacity) : memory(given), size(capacity) {}

  buffered_send_operation send(const communicator& ranks, int to, tag tag_value,
                               const buffer& data) {
    const MPI_Count charge = plus(static_cast<MPI_Count>(data.size()), overhead);
    auto copy = data.packed();
    std::unique_lock lock{mutex_};
    if (!has_space(charge) && !messages_.empty()) {
      const auto oldest = messages_.front();
      lock.unlock();
      oldest->posted.test();
      lock.lock();
    }
    if (!has_space(charge) || messages_.size() >= next_sweep_)
      sweep();
    if (!has_space(charge))
      fail(MPI_ERR_BUFFER, "the message needs {} bytes of the attached buffer, which has {} free",
           charge, size - used_);
    const auto sent = std::make_shared<buffered_message>(
        buffered_message{ranks, to, ranks.send(to, tag_value, std::move(copy)), charge});
    if (sent->posted.ended()) {
      must(sent->posted.wait());
    } else {
      used_ += charge;
      messages_.push_back(sent);
    }
    return {sent};
  }

  flush_operation flush() {
    const std::scoped_lock lock{mutex_};
    sweep();
    return {messages_, std::exchange(loss_, std::nullopt)};
  }

  void* const memory;
  const MPI_Count size;

private:
  /// What each message is charged besides its data. It is far below `MPI_BSEND_OVERHEAD`, since
  /// programs with a buffer of a fixed size never counted on that much.
  static constexpr MPI_Count overhead = 64;

  bool has_space(MPI_Count charge) const {
    return memory == MPI_BUFFER_AUTOMATIC || charge <= size - used_;
  }

  void sweep() {
    std::erase_if(messages_, [this](const auto& each) {
      const bool ended = each->posted.ended();
      if (ended && !loss_)
        loss_ = each->loss();
      return ended;
    });
    used_ = 0;
    for (const auto& each : messages_)
      used_ += each->charge;
    next_sweep_ = 2 * messages_.size();
  }

  std::mutex mutex_;
  /// The first failure of a send since the last flush.
  std::optional<error> loss_;
  std::vector<std::shared_ptr<const buffered_message>> messages_;
  MPI_Count used_ = 0;
  std::size_t next_sweep_ = 0;
};

/// The attached buffers by their communicators or sessions. That of the process is under null.
using send_buffers = std::map<const object*, std::shared_ptr<send_buffer>>;

std::shared_ptr<send_buffer> attached_to(const object* owner) {
  const std::scoped_lock lock{global_mutex};
  const auto found = never_destroyed<send_buffers>().find(owner);
  return found != never_destroyed<send_buffers>().end() ? found->second : nullptr;
}

flush_operation flush_of(const object* owner) {
  const auto attached = attached_to(owner);
  return attached ? attached->flush() : flush_operation{};
}

void attach(const object* owner, void* memory, MPI_Count size) {
  const bool automatic = memory == MPI_BUFFER_AUTOMATIC;
  if (!automatic && (size < 0 || (memory == nullptr && size != 0)))
    fail(MPI_ERR_BUFFER, "the buffer is null, or its size is negative");
  const auto made = std::make_shared<send_buffer>(memory, automatic ? 0 : size);
  const std::scoped_lock lock{global_mutex};
  if (!never_destroyed<send_buffers>().emplace(owner, made).second)
    fail(MPI_ERR_BUFFER, "a buffer is attached already");
}

/// The buffer is detached even if a message is lost.
void flush_and_detach(const object* owner) {
  std::unique_lock lock{global_mutex};
  const auto taken = never_destroyed<send_buffers>().extract(owner);
  lock.unlock();
  if (taken)
    taken.mapped()->flush().finish(MPI_STATUS_IGNORE);
}

void detach(const object* owner, void* memory, auto* size) {
  const auto attached = attached_to(owner);
  pointee(static_cast<void**>(memory)) = attached ? attached->memory : nullptr;
  store_count(size, attached ? attached->size : 0);
  flush_and_detach(owner);
}

namespace calls {

void buffer_attach(void* memory, MPI_Count size) {
  attach(nullptr, memory, size);
}

void buffer_detach(void* memory, auto* size) {
  detach(nullptr, memory, size);
}

void buffer_flush() {
  flush_of(nullptr).finish(MPI_STATUS_IGNORE);
}

void buffer_iflush(MPI_Request* started) {
  auto& handle = pointee(started);
  handle = (new request_of<flush_operation>{nullptr, flush_of(nullptr)})->handle();
}

void comm_attach_buffer(MPI_Comm comm, void* memory, MPI_Count size) {
  attach(&comm_of(comm), memory, size);
}

void comm_detach_buffer(MPI_Comm comm, void* memory, auto* size) {
  detach(&comm_of(comm), memory, size);
}

void comm_flush_buffer(MPI_Comm comm) {
  flush_of(&comm_of(comm)).finish(MPI_STATUS_IGNORE);
}

void comm_iflush_buffer(MPI_Comm comm, MPI_Request* started) {
  run(immediate{started}, comm_of(comm), [&] { return flush_of(&comm_of(comm)); });
}

void session_attach_buffer(MPI_Session session, void* memory, MPI_Count size) {
  attach(&session_of(session), memory, size);
}

void session_detach_buffer(MPI_Session session, void* memory, auto* size) {
  detach(&session_of(session), memory, size);
}

void session_flush_buffer(MPI_Session session) {
  flush_of(&session_of(session)).finish(MPI_STATUS_IGNORE);
}

void session_iflush_buffer(MPI_Session session, MPI_Request* started) {
  run(immediate{started}, session_of(session), [&] { return flush_of(&session_of(session)); });
}

} // namespace calls

} // namespace

std::optional<request_view> buffered_send_operation::pending() {
  return recall.wanted() ? recall.pending(message->posted) : std::nullopt;
}

void buffered_send_operation::cancel() {
  if (message == nullptr)
    return;
  recall.want(message->posted);
  message->posted.cancel();
}

void buffered_send_operation::finish(MPI_Status* into) {
  set_empty_status(into);
  if (recall.wanted())
    recall.finish(message->posted, into);
}

buffered_send_operation send_buffered(comm_object& comm, int to, tag tag_value,
                                      const buffer& data) {
  auto attached = attached_to(&comm);
  if (!attached)
    attached = attached_to(comm.session.get());
  if (!attached)
    attached = attached_to(nullptr);
  if (!attached)
    fail(MPI_ERR_BUFFER, "no buffer is attached");
  return attached->send(comm.ranks, to, tag_value, data);
}

void close_send_buffer(const object* owner) {
  try {
    flush_and_detach(owner);
  } catch (const mpi_error& what) {
    std::fprintf(stderr, "rank %d: a buffered message is lost: %s\n", running_node().rank().value(),
                 what.cause.c_str());
  }
}

} // namespace tutti::detail::mpi

#include "buffered_send.entries"
