#pragma once

#include "rails/inbound.hpp"
#include "rails/outbound.hpp"
#include "switchboard.hpp"

namespace tutti::detail::rails {

class recruiter;

/// One channel over several, its rails. It stripes what is large, keeps the order, and moves what a
/// failed rail has not delivered to the others. It closes with its last rail.
///
/// Until a second rail joins, it only passes calls on to the first: most hosts have an interface
/// that leads nowhere, and should not pay for it.
class bundle final : public channel, public list_member, rail::listener, flushable {
public:
  /// The peer, and the dialer's number for the bundle.
  using name = std::pair<process_id, std::uint32_t>;

  bundle(poller& owner, name id, std::unique_ptr<channel> first, switchboard::rail_terms terms);
  ~bundle() override;

  const name& id() const { return id_; }

  /// About how long a rail may be silent while another answers.
  duration patience() const;

  /// On the dialer's side. It is told of each rail that is lost.
  void employ(std::unique_ptr<recruiter> helper);

  bool would_take(std::uint32_t number) const;
  void add(std::uint32_t number, std::unique_ptr<channel> line);

  send_status send_short(const frame_header& header, byte_view payload) override;
  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override;
  send_status put(region_key key, std::uint64_t offset, byte_view data) override;
  void return_borrowed() override;
  void expose(const exposed_region& region) override;
  void conceal(region_key key) override;
  std::size_t rails() const override;

private:
  /// How many units had come on a rail when it was closed.
  struct epitaph {
    std::uint64_t rail;
    std::uint64_t received;
  };

  channel& first_line() const { return *rails_.front()->line; }
  void for_each_open(function_ref<void(rail&)> visit);
  send_status note_plain(send_status status);
  send_status make_room();
  void start_numbering();
  void report();

  void on_frame(rail& from, frame&& arrived) override;
  void on_landed(rail& from, landing what) override;
  void on_progress(rail& from) override;
  void flush(bool more_may_follow) override;
  bool is_plain(const rail& from) const { return from.id == 0 && !in_.begun(); }
  bool on_signal(rail& from, const frame_header& header);
  std::uint64_t count_unit(rail& from, std::size_t size);
  void send_receipts();

  // In failover.cpp.
  void on_closed(rail& from, std::string cause) override;
  void keep_ticking();
  void tick();
  void probe(rail& way);
  void abandon(rail& way);
  void drop(rail& way);
  std::uint64_t bury(std::uint64_t number, std::uint64_t received);
  bool on_lost(rail& from, const frame_header& header);
  void close(std::string cause);

  poller& owner_;
  name id_;
  switchboard::rail_terms terms_;
  rail_list rails_;
  outbound out_;
  inbound in_;
  bool numbering_ = false;
  bool wants_room_ = false;
  bool closed_ = false;
  std::uint64_t reported_ = 0;

  /// The sends that rail 0 answered with `posted` before there were numbers.
  struct {
    /// Those of the handshake, which our own count leaves out.
    std::uint64_t before = 0;
    std::uint64_t posted = 0;
    std::uint64_t sent = 0;
  } plain_;

  timer ticker_{[this] { tick(); }};
  int ticks_since_hang_up_ = 0;
  std::deque<epitaph> epitaphs_;
  std::unique_ptr<recruiter> recruiter_;
};

} // namespace tutti::detail::rails
