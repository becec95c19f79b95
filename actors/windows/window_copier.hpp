#pragma once

#include "actors/messaging/outbox.hpp"
#include "actors/windows/window_link.hpp"
#include "transports/interface/native_access.hpp"

namespace tutti::detail {

/// An endpoint's puts and gets that need no help from the peer: direct copies on one host, and the
/// reads and writes of a transport that has its own. What it cannot do goes back to the view.
class window_copier final : public endpoint_extension {
public:
  /// `resume` makes the endpoint call `pump`.
  window_copier(outbox& wire, poller& loop, deferred_task& resume)
      : wire_(wire), loop_(loop), resume_(resume) {}

  static void hand_back(std::unique_ptr<window_copy> job, window_copy::outcome how);

  void start(std::unique_ptr<window_copy> job);

  bool idle() const override { return ready_.empty() && posted_.empty(); }

  void pump() override;
  void list_pending(pending_list& out, process_id peer) override;

  void forget(party_id view) { imports_.erase(view); }

  void on_parting() override { imports_.clear(); }

  /// The peer has asked for the way into a window.
  void note_guest();

  void on_new_line() override;
  void give_up() override;
  bool peer_is_inside() const override;

  // Null if the line has none that works.
  direct_path* direct() const;
  native_access* native() const { return wire_.line()->native(); }

private:
  struct flight final : transfer_sink, list_member, pooled {
    flight(window_copier& of, std::unique_ptr<window_copy> work) : home(of), job(std::move(work)) {}

    void on_transferred(std::string_view failure) override;

    /// At most `size` of the local bytes that come next.
    std::span<std::byte> next(std::size_t size) const {
      return job->local.subspan(done, std::min(size, job->local.size() - done));
    }

    window_copier& home;
    std::unique_ptr<window_copy> job;
    std::size_t done = 0;
    std::size_t moving = 0;
  };

  void copy_slice(flight& next, direct_path& path);
  bool post(flight& next, native_access& adapter);
  imported_memory* import_for(const window_copy& job, native_access& adapter);
  static void end(flight& over, window_copy::outcome how);

  outbox& wire_;
  poller& loop_;
  deferred_task& resume_;
  owning_list<flight> ready_;
  owning_list<flight> posted_;
  std::map<party_id, std::unique_ptr<imported_memory>> imports_;
  bool has_guest_ = false;
  bool barred_ = false;
};

} // namespace tutti::detail
