#include "apps/mpi/point_to_point/partitioned_send.hpp"

#include "apps/mpi/point_to_point/partitioned_message.hpp"

#include <climits>

#include <ranges>

namespace tutti::detail::mpi {

namespace {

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

class partitioned_send final : public partitioned_request {
public:
  static constexpr const char* noun = "send";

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

namespace calls {

void psend_init(const void* from, int partitions, MPI_Count count, MPI_Datatype type, int peer,
                int tag_value, MPI_Comm comm, MPI_Info info, MPI_Request* into) {
  auto& handle = pointee(into);
  handle = (new partitioned_send{
                {send_envelope(comm, peer, tag_value), true, from, partitions, count, type, info}})
               ->handle();
}

constexpr auto psend_init_c = psend_init;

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

} // namespace calls

} // namespace

void listen_for_partitioned_receives(const node& ours) {
  ours.set_handler(invitation_handler, take_invitation);
}

void ignore_partitioned_receives(const node& ours) {
  ours.set_handler(invitation_handler, nullptr);
}

} // namespace tutti::detail::mpi

#include "partitioned_send.entries"
