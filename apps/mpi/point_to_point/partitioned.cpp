// Partitioned messages. A receive exposes its buffer as a window, and invites its sender each time
// that it is started. The sender puts each partition once it has both been invited and been told
// that the partition is ready. Neither side needs a call from the program to go on.

#include "apps/mpi/point_to_point/partitioned.hpp"

#include "apps/mpi/base/info.hpp"
#include "apps/mpi/datatypes/buffer.hpp"
#include "apps/mpi/point_to_point/envelope.hpp"
#include "apps/mpi/requests/request.hpp"

#include <tutti/window.hpp>

#include <climits>

#include <ranges>

namespace tutti::detail::mpi {

namespace {

constexpr handler_id invitation_handler{internal_bit + 1};

/// What a send and its receive have in common. Those with one tag match in the order of making.
struct pairing {
  communicator_id comm;
  std::uint64_t tag_and_ordinal;
  /// The receiver's rank in the job.
  std::int64_t receiver;

  auto operator<=>(const pairing&) const = default;
};

struct invitation {
  pairing of;
  window_key where;
  std::uint64_t size;
};

/// The arguments of a partitioned send or receive.
struct partitioned_message {
  partitioned_message(envelope with, bool sends, const void* at, int count, MPI_Count elements,
                      MPI_Datatype type, MPI_Info info)
      : other(with), partitions(count) {
    check_info(info);
    if (count < 0 || elements < 0)
      fail(MPI_ERR_COUNT, "there are {} partitions of {} elements", count, elements);
    data = buffer_of(at, with.is_null() ? 0 : times(count, elements), type);
    if (with.is_null())
      return;
    const communicator& ranks = with.comm->ranks;
    peer_in_job = ranks.job_ranks()[with.peer + (with.comm->inter ? ranks.size() : 0)];
    const std::scoped_lock lock{global_mutex};
    const auto ordinal = with.comm->partitioned_counts[{with.peer, with.tag_value, sends}]++;
    name = {ranks.id(), std::uint64_t{with.exact_tag().value()} << 32 | ordinal,
            (sends ? peer_in_job : running_node().rank()).value()};
  }

  std::size_t partition_size() const { return partitions == 0 ? 0 : data.size() / partitions; }

  void check_partition(int index) const {
    if (index < 0 || index >= partitions)
      fail(MPI_ERR_ARG, "there is no partition {} among {}", index, partitions);
  }

  /// A request to cancel when the work is done. It fails if the peer dies first, or the
  /// communicator is revoked.
  request<status> make_signal() const {
    return other.skips() ? request<status>{} : other.comm->ranks.probe(other.peer, unsent_tag);
  }

  envelope other;
  int partitions;
  buffer data;
  rank peer_in_job;
  pairing name{};
};

/// Throws why a signal has ended, unless that was a cancel.
void check_signal(request<status>& signal) {
  if (const auto outcome = signal.wait(); !outcome && outcome.error().code() != errc::cancelled)
    fail(outcome.error());
}

[[noreturn]] void fail_sizes(std::uint64_t sent, std::uint64_t expected) {
  fail(MPI_ERR_TRUNCATE, "the partitioned send has {} bytes, and its receive {}", sent, expected);
}

/// The part of a send that a poller's callback shares with the program's threads. Either may make
/// it, since the invitation can come before the send exists.
struct sending {
  /// Puts what is ready, if the receiver has been started. Call it with the lock.
  void advance() {
    if (message == nullptr || !invited)
      return;
    if (!view)
      view.emplace(*this_process().used, invited->where);
    const std::uint64_t size = message->data.size();
    const std::size_t each = message->partition_size();
    expected = invited->size;
    const bool has_data = size != 0 && size == expected;
    for (const auto& [first, count] : std::exchange(due, {}))
      if (has_data)
        put(first * each, count * each);
    if (unready != 0)
      return;
    // Each notice has the sender's size, so the receiver finds a mismatch too.
    if (!has_data)
      puts.push_back(view->put_with_notice(0, byte_span{}, size));
    puts.push_back(view->flush());
    invited.reset();
    message = nullptr;
    signal.cancel();
  }

  void put(std::size_t offset, std::size_t length) {
    const buffer& data = message->data;
    const byte_span part = (data.shape ? byte_span{packed} : data.bytes).subspan(offset, length);
    if (data.shape)
      data.pack_into(part, offset);
    puts.push_back(view->put_with_notice(offset, part, data.size()));
  }

  std::mutex mutex;
  /// Set from a start until all is put.
  const partitioned_message* message = nullptr;
  std::optional<invitation> invited;
  /// The size of the receive.
  std::uint64_t expected = 0;
  std::vector<bool> ready;
  int unready = 0;
  /// The first and the number of partitions that are ready, and not yet put.
  std::vector<std::pair<int, int>> due;
  std::vector<std::byte> packed;
  std::optional<remote_window> view;
  std::vector<request<void>> puts;
  request<status> signal;
};

using all_sendings = std::map<pairing, std::shared_ptr<sending>>;

std::shared_ptr<sending> sending_of(const pairing& name) {
  const std::scoped_lock lock{global_mutex};
  auto& found = never_destroyed<all_sendings>()[name];
  if (!found)
    found = std::make_shared<sending>();
  return found;
}

void take_invitation(rank, std::span<const std::byte> payload) {
  invitation got{};
  if (payload.size() != sizeof got)
    return;
  std::memcpy(&got, payload.data(), sizeof got);
  const auto send = sending_of(got.of);
  const std::scoped_lock lock{send->mutex};
  send->invited = got;
  send->advance();
}

class partitioned_request : public request_object {
public:
  explicit partitioned_request(partitioned_message given)
      : request_object(request_kind::persistent, given.other.comm), message_(std::move(given)) {
    active = false;
  }

  int peer() const override { return message_.other.peer; }
  void cancel() override { fail(MPI_ERR_REQUEST, "a partitioned request cannot be cancelled"); }

protected:
  const partitioned_message message_;
};

class partitioned_send final : public partitioned_request {
public:
  explicit partitioned_send(partitioned_message given)
      : partitioned_request(std::move(given)),
        state_(message_.other.is_null() ? std::make_shared<sending>() : sending_of(message_.name)) {
    if (message_.data.shape)
      state_->packed.resize(message_.data.size());
  }

  ~partitioned_send() override {
    stop();
    const std::scoped_lock lock{global_mutex};
    if (!message_.other.is_null())
      never_destroyed<all_sendings>().erase(message_.name);
  }

  void start() override {
    stop();
    const std::scoped_lock lock{state_->mutex};
    state_->signal = message_.make_signal();
    state_->ready.assign(message_.partitions, false);
    state_->unready = message_.partitions;
    state_->due.clear();
    state_->message = &message_;
    state_->advance();
  }

  void mark_ready(std::ranges::range auto partitions) {
    const std::scoped_lock lock{state_->mutex};
    if (!active)
      fail(MPI_ERR_REQUEST, "the request has not been started");
    first_error attempt;
    attempt([&] {
      for (const int each : partitions)
        note_ready(each);
    });
    state_->advance();
    attempt.report();
  }

  std::optional<request_view> pending() override {
    if (!state_->signal.ended())
      return state_->signal;
    const std::scoped_lock lock{state_->mutex};
    // After a failure, `finish` cancels the puts.
    if (state_->message == nullptr && !state_->puts.empty() && !state_->puts.back().ended())
      return state_->puts.back();
    return {};
  }

  void finish(MPI_Status* into) override {
    set_empty_status(into);
    if (message_.other.is_null())
      return;
    must(wait_any(state_->signal));
    std::unique_lock lock{state_->mutex};
    if (state_->message != nullptr) {
      lock.unlock();
      stop();
      return check_signal(state_->signal);
    }
    const std::uint64_t expected = state_->expected;
    lock.unlock();
    must(wait_all(state_->puts));
    if (expected != message_.data.size())
      fail_sizes(message_.data.size(), expected);
  }

private:
  void note_ready(int partition) {
    message_.check_partition(partition);
    if (state_->ready[partition])
      fail(MPI_ERR_ARG, "partition {} is ready already", partition);
    state_->ready[partition] = true;
    --state_->unready;
    auto& due = state_->due;
    if (!due.empty() && due.back().first + due.back().second == partition)
      ++due.back().second;
    else
      due.emplace_back(partition, 1);
  }

  /// Lets go of the program's buffer. That may wait for a callback, and so is done without the
  /// lock.
  void stop() {
    std::vector<request<void>> dropped;
    const std::scoped_lock lock{state_->mutex};
    state_->message = nullptr;
    dropped.swap(state_->puts);
  }

  const std::shared_ptr<sending> state_;
};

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

/// Runs `use` on a request of that class, whose communicator gets any error.
template <class Request>
void with_request(MPI_Request handle, auto use) {
  request_object& any = existing_request(handle);
  try {
    auto* request = dynamic_cast<Request*>(&any);
    if (request == nullptr)
      fail(MPI_ERR_REQUEST, "the request is not a partitioned {}",
           std::is_same_v<Request, partitioned_send> ? "send" : "receive");
    use(*request);
  } catch (const mpi_error& what) {
    throw owned_error{what, any.owner};
  }
}

namespace calls {

void psend_init(const void* from, int partitions, MPI_Count count, MPI_Datatype type, int peer,
                int tag_value, MPI_Comm comm, MPI_Info info, MPI_Request* into) {
  auto& handle = pointee(into);
  handle = (new partitioned_send{
                {send_envelope(comm, peer, tag_value), true, from, partitions, count, type, info}})
               ->handle();
}

// It takes no wildcards, and so has the envelope of a send.
void precv_init(void* at, int partitions, MPI_Count count, MPI_Datatype type, int peer,
                int tag_value, MPI_Comm comm, MPI_Info info, MPI_Request* into) {
  auto& handle = pointee(into);
  handle = (new partitioned_receive{
                {send_envelope(comm, peer, tag_value), false, at, partitions, count, type, info}})
               ->handle();
}

constexpr auto psend_init_c = psend_init;
constexpr auto precv_init_c = precv_init;

void pready_list(int count, const int* partitions, MPI_Request handle) {
  with_request<partitioned_send>(
      handle, [&](partitioned_send& send) { send.mark_ready(array_of(partitions, count)); });
}

void pready(int partition, MPI_Request handle) {
  pready_list(1, &partition, handle);
}

void pready_range(int low, int high, MPI_Request handle) {
  with_request<partitioned_send>(handle, [&](partitioned_send& send) {
    if (low > high || high == INT_MAX)
      fail(MPI_ERR_ARG, "the partitions {} to {} are no range", low, high);
    send.mark_ready(std::views::iota(low, high + 1));
  });
}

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

void listen_for_partitioned_receives(const node& ours) {
  ours.set_handler(invitation_handler, take_invitation);
}

void ignore_partitioned_receives(const node& ours) {
  ours.set_handler(invitation_handler, nullptr);
}

} // namespace tutti::detail::mpi

#include "partitioned.entries"
