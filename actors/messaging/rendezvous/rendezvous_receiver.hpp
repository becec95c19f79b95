#pragma once

#include "actors/core/operation.hpp"
#include "actors/messaging/frames/frame_writer.hpp"
#include "runtime/base/pointer_map.hpp"
#include "transports/interface/direct_path.hpp"

namespace tutti::detail {

/// What the sender of a rendezvous is likely to be doing, which decides how its data is copied.
enum class sender_state : std::uint8_t {
  idle,
  /// It has a message of ours to fetch.
  receiving,
  /// Ranks outnumber CPUs, so it may not run for a while.
  without_cpu,
  /// The same, but in an exchange or a collective, where many transfers share each wait for a CPU.
  taking_turns,
};

/// The receiver's half of the rendezvous protocol: gets the data of matched messages, by copying
/// it out of the sender's memory if it can, and else by asking for it.
class rendezvous_receiver {
public:
  explicit rendezvous_receiver(frame_writer& writer);

  // These four return false if the peer has broken the protocol.
  bool start(operation& op, const request_to_send& message, sender_state sender);
  bool on_fragment(const frame& arrived);
  bool on_landed(std::uint64_t id, std::uint64_t size);
  bool on_chunk_written(const frame& arrived);

  void on_retracted(std::uint64_t id, const fault& cause);

  bool wants_to_copy() const { return !copying_.empty(); }
  void copy_chunk();

  /// Fails a receive without the peer's help: at once, or when the kernel has finished the chunk
  /// that the peer is writing into its buffer.
  void abort(operation& op, const fault& why);
  void abort_all(const fault& why);

  /// A frozen peer does not report the end of its write, so the endpoint polls for it.
  bool awaits_kernel() const { return !awaiting_kernel_.empty(); }
  void poll_kernel_copies();

  /// Fails every receive at once. The peer must be unable to write any more.
  void fail_all(const fault& why);

  /// From `hold` to `release`, as during a quiesce, no new transfer starts.
  void hold() { holding_ = true; }
  void release();
  bool drained() const;
  void on_new_channel() { retractions_seen_ = 0; }

  /// Visits the receives whose transfers have not ended.
  void for_each(function_ref<void(operation&)> visit);

  bool has_asked_for_all() const { return awaiting_cursor_.empty() && held_.empty(); }
  bool idle() const { return transfers_.empty(); }
  std::size_t under_way() const { return transfers_.size(); }
  std::uint64_t bytes_copied() const { return bytes_copied_; }

private:
  struct transfer : pooled, list_member {
    transfer(operation& receive, const request_to_send& message);

    operation& op;
    std::uint64_t id;
    sender_state sender = sender_state::idle;
    /// The data's address in the sender. Once the transfer has begun, 0 unless it is a single copy.
    std::uint64_t source = 0;
    /// Bytes that are not yet in place.
    std::uint64_t missing;
    /// Bytes that the sender may have claimed and has not reported on.
    std::uint64_t sender_may_write = 0;
    exposed_region target;
    std::optional<shared_copy> plan;
    /// What is left to read in a single copy without a plan, in which the sender does not help.
    byte_range unread;
    std::optional<fault> abort_reason;
  };

  static void move_to(owning_list<transfer>& list, transfer& entry) {
    entry.unlink();
    list.push_back(entry);
  }

  void begin(transfer& entry);
  void ask_for(transfer& entry, byte_range part);
  bool begin_single_copy(transfer& entry);
  void open_cursors();
  byte_range claim(transfer& entry, std::uint32_t chunks);
  bool advance(transfer& entry, std::uint64_t bytes);
  void finish_if_done(transfer& entry);
  bool all_retractions_seen() const;
  void stop_sender_writes(transfer& entry);
  bool still_landing(const transfer& entry);
  void stop_landing(const transfer& entry);
  operation& remove(transfer& entry);

  frame_writer& writer_;
  pointer_map<std::uint64_t, transfer> transfers_;
  // Each transfer is in one of these lists.
  owning_list<transfer> held_;
  owning_list<transfer> awaiting_cursor_;
  owning_list<transfer> copying_;
  owning_list<transfer> awaiting_sender_;
  owning_list<transfer> unconfirmed_;
  owning_list<transfer> awaiting_kernel_;
  std::vector<std::uint32_t> free_cursors_;
  std::uint32_t epoch_ = 0;
  bool holding_ = false;
  std::uint64_t retractions_seen_ = 0;
  std::uint64_t bytes_copied_ = 0;
};

} // namespace tutti::detail
