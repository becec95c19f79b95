#pragma once

#include "actors/messaging/frames/frame_writer.hpp"
#include "actors/windows/window_link.hpp"
#include "transports/interface/native_access.hpp"

namespace tutti::detail {

/// The part of an endpoint that does the puts and gets that need no help from the peer: direct
/// copies on one host, and a transport's own reads and writes. What it cannot do goes back to the
/// origin.
class window_copier final : public endpoint_extension {
public:
  /// `resume` makes the endpoint call `pump`.
  window_copier(frame_writer& out, poller& loop, deferred_task& resume)
      : writer_(out), loop_(loop), resume_(resume) {}

  static void hand_back(std::unique_ptr<window_copy> job, window_copy::outcome how);

  void start(std::unique_ptr<window_copy> job);

  bool idle() const override { return ready_.empty() && posted_.empty(); }

  void pump() override;
  void list_pending(pending_list& out, process_id peer) override;

  void forget(window_side_id origin) { imports_.erase(origin); }

  void on_quiescing() override { imports_.clear(); }

  /// The peer asks to attach to a window. Lets it copy directly, and returns the paths that it has.
  copy_paths admit_peer();

  void on_new_channel() override;
  void give_up() override;
  bool peer_is_copying() const override;

private:
  struct transfer final : transfer_sink, list_member, pooled {
    transfer(window_copier& of, std::unique_ptr<window_copy> work)
        : copier(of), job(std::move(work)) {}

    void on_transferred(std::string_view failure) override;

    /// At most `size` of the local bytes that come next.
    std::span<std::byte> next(std::size_t size) const {
      return job->local.subspan(done, std::min(size, job->local.size() - done));
    }

    window_copier& copier;
    std::unique_ptr<window_copy> job;
    std::size_t done = 0;
    std::size_t moving = 0;
  };

  // Each is null if the channel has none that works.
  direct_path* direct() const;
  native_access* native() const { return writer_.current_channel()->native(); }

  void copy_slice(transfer& next, direct_path& path);
  bool post(transfer& next, native_access& adapter);
  static void end(transfer& over, window_copy::outcome how);

  frame_writer& writer_;
  poller& loop_;
  deferred_task& resume_;
  owning_list<transfer> ready_;
  owning_list<transfer> posted_;
  std::map<window_side_id, std::unique_ptr<imported_memory>> imports_;
  bool peer_admitted_ = false;
  bool barred_ = false;
};

} // namespace tutti::detail
