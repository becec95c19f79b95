#pragma once

#include "actors/core/operation.hpp"
#include "actors/messaging/outbox.hpp"
#include "runtime/base/flat_map.hpp"
#include "transports/interface/direct_path.hpp"

namespace tutti::detail {

/// The receiver's half of the rendezvous protocol: gets the data of matched messages, by copying
/// it out of the sender's memory if it can, and else by asking for it.
class bulk_receiver {
public:
  explicit bulk_receiver(outbox& wire);
  bulk_receiver(const bulk_receiver&) = delete;
  bulk_receiver& operator=(const bulk_receiver&) = delete;

  // These return false if the peer makes no sense.
  /// `crossing` says that the peer has a message of ours to fetch meanwhile.
  bool start(operation& op, const request_to_send& message, bool crossing);
  bool on_fragment(const frame& arrived);
  bool on_landed(std::uint64_t id, std::uint64_t size);
  bool on_wrote(const frame& arrived);

  void on_retracted(std::uint64_t id, const fault& cause);

  bool wants_to_copy() const { return !copying_.empty(); }
  void copy_chunk();

  /// Ends a receive without the peer's help: at once, or when the kernel has finished the chunk
  /// that it is copying for the peer.
  void abort(operation& op, const fault& why);
  void abort_all(const fault& why);

  /// A peer that is frozen does not say when that is, so somebody has to look again and again.
  bool awaits_kernel() const { return !awaiting_kernel_.empty(); }
  void look_after_kernel();

  /// For when the peer can no longer write.
  void fail_all(const fault& why);

  /// Between these, matched messages wait before their transfers start.
  void hold() { holding_ = true; }
  void release();
  bool drained() const;
  void on_new_line() { retractions_seen_ = 0; }

  /// Those under way.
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
    bool crossing = false;
    /// In the sender. Once the transfer has begun, 0 unless it is a single copy.
    std::uint64_t source = 0;
    /// Bytes that are not yet in place.
    std::uint64_t missing;
    /// Bytes that the sender may have claimed and has not reported on.
    std::uint64_t contested = 0;
    exposed_region target;
    std::optional<shared_copy> plan;
    /// Of a single copy without a plan: what we have still to read, with no help.
    byte_range unread;
    std::optional<fault> doom;
  };

  void begin(transfer& job);
  void ask_for(transfer& job, byte_range part);
  void begin_alone(transfer& job);
  void open_cursors();
  byte_range claim(transfer& job, std::uint32_t chunks);
  bool advance(transfer& job, std::uint64_t bytes);
  void settle(transfer& job);
  bool sender_stands_by_its_buffers() const;
  void shut_out_sender(transfer& job);
  bool still_landing(const transfer& job);
  void stop_landing(const transfer& job);
  operation& remove(transfer& job);

  outbox& wire_;
  flat_map<std::uint64_t, transfer> transfers_;
  // Each transfer is in one of these.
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
