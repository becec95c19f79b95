#include "apps/mpi/point_to_point/partitioned_message.hpp"

namespace tutti::detail::mpi {

namespace {

/// The part of a receive that a poller's callback shares with the program's threads.
struct receiving {
  void take(const put_notice& notice) {
    const std::scoped_lock lock{mutex};
    const std::uint64_t size = data.size();
    const std::uint64_t end = notice.offset + notice.size.value();
    sent_size = notice.value;
    if (data.shape && notice.size.value() != 0)
      data.unpack_from(byte_span{packed}.first(end).subspan(notice.offset), notice.offset);
    const std::uint64_t each = missing.empty() ? 0 : size / missing.size();
    for (std::uint64_t at = notice.offset; at < end; at = (at / each + 1) * each)
      missing[at / each] -= std::min(end, (at / each + 1) * each) - at;
    received += notice.size.value();
    if (received == size || sent_size != size) {
      done = true;
      signal.cancel();
    }
  }

  std::mutex mutex;
  buffer data;
  /// What is exposed in place of a buffer with gaps.
  std::vector<std::byte> packed;
  /// How many bytes each partition lacks.
  std::vector<std::uint64_t> missing;
  std::uint64_t received = 0;
  std::uint64_t sent_size = 0;
  bool done = false;
  request<status> signal;
};

/// A sender that has yet to initialise MPI has no handler, and is asked again after a pause. If the
/// invitation is lost in any other way, so is the sender, which fails the receive's signal.
struct inviter {
  void operator()() const {
    if (receive.expired())
      return;
    this_process()
        .used->send_active(sender_in_job, invitation_handler, std::array{what})
        .then([](auto&) {},
              [*this](const error& why) {
                if (why.code() == errc::unknown_handler)
                  repeat_after_pause();
              });
  }

  void repeat_after_pause() const {
    ranks.probe(sender, unsent_tag, within(std::chrono::milliseconds{10}))
        .then([](const status&) {},
              [*this](const error& why) {
                if (why.code() == errc::timed_out)
                  (*this)();
              });
  }

  std::weak_ptr<receiving> receive;
  communicator ranks;
  int sender;
  rank sender_in_job;
  invitation what;
};

class partitioned_receive final : public partitioned_request {
public:
  static constexpr const char* noun = "receive";

  explicit partitioned_receive(partitioned_message given) : partitioned_request(std::move(given)) {
    if (message_.other.is_null())
      return;
    state_->data = message_.data;
    if (message_.data.shape)
      state_->packed.resize(message_.data.size());
    exposed_ = must(window::expose(running_node(), message_.data.shape ? byte_span{state_->packed}
                                                                       : message_.data.bytes));
    exposed_->on_notice([state = state_](const put_notice& notice) { state->take(notice); });
  }

  void start() override {
    if (message_.other.skips())
      return;
    const std::scoped_lock lock{state_->mutex};
    state_->signal = message_.make_signal();
    state_->missing.assign(message_.partitions, message_.partition_size());
    state_->received = 0;
    state_->done = false;
    inviter{state_,
            message_.other.comm->ranks,
            message_.other.peer,
            message_.peer_in_job,
            {message_.name, exposed_->key(), message_.data.size()}}();
  }

  bool has_arrived(int partition) {
    message_.check_partition(partition);
    if (!active || message_.other.is_null())
      return true;
    if (state_->signal.test())
      finish(MPI_STATUS_IGNORE);
    const std::scoped_lock lock{state_->mutex};
    return state_->done || (state_->received != 0 && state_->missing[partition] == 0);
  }

  std::optional<request_view> pending() override {
    return state_->signal.ended() ? std::nullopt : std::optional<request_view>{state_->signal};
  }

  void finish(MPI_Status* into) override {
    if (message_.other.is_null())
      return set_null_status(into);
    must(wait_any(state_->signal));
    std::unique_lock lock{state_->mutex};
    set_status(into, message_.other.peer, message_.other.tag_value, state_->received);
    if (!state_->done) {
      lock.unlock();
      // The program may reuse its buffer now.
      must(exposed_->withdraw().wait());
      check_signal(state_->signal);
    } else if (state_->sent_size != message_.data.size()) {
      fail_sizes(state_->sent_size, message_.data.size());
    }
  }

private:
  const std::shared_ptr<receiving> state_ = std::make_shared<receiving>();
  std::optional<window> exposed_;
};

namespace calls {

// It takes no wildcards, and so has the envelope of a send.
void precv_init(void* at, int partitions, MPI_Count count, MPI_Datatype type, int peer,
                int tag_value, MPI_Comm comm, MPI_Info info, MPI_Request* into) {
  auto& handle = pointee(into);
  handle = (new partitioned_receive{
                {send_envelope(comm, peer, tag_value), false, at, partitions, count, type, info}})
               ->handle();
}

constexpr auto precv_init_c = precv_init;

void parrived(MPI_Request handle, int partition, int* flag) {
  pointee(flag) = 1;
  if (handle != MPI_REQUEST_NULL)
    with_request<partitioned_receive>(
        handle, [&](partitioned_receive& receive) { *flag = receive.has_arrived(partition); });
  if (*flag == 0)
    note_idle_poll();
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "partitioned_receive.entries"
