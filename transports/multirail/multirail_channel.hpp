#pragma once

#include "transports/dial/dial_context.hpp"
#include "transports/multirail/inbound.hpp"
#include "transports/multirail/outbound.hpp"

namespace tutti::detail::rails {

class rail_dialer;

/// The period in which a multi-rail channel checks on its rails. A rail that owes an answer is
/// given eight.
duration tick_for(duration liveness);
inline constexpr int ticks_to_timeout = 8;

/// One session with a peer, over connections that come and go: its rails. It numbers what it sends,
/// and sends again what a failed rail has not delivered. Over several rails it stripes what is
/// large, and keeps the order. It never gives up by itself, but asks its observer for another rail.
class multirail_channel final : rail::listener, flushable {
public:
  struct observer {
    virtual ~observer() = default;

    /// No rail is left, or none has answered for a while. Repeated in each tick.
    virtual void on_stalled(multirail_channel& which) = 0;

    /// The rails answer again.
    virtual void on_unstalled(multirail_channel& which) = 0;

    /// The handle is being destroyed while open. `poller::dispose` must not be used in this call.
    virtual void on_released(std::unique_ptr<multirail_channel> which) = 0;

    /// The session has closed for good.
    virtual void on_over(multirail_channel& which) = 0;
  };

  /// Returns the handle, which owns `made`. It reports each piece of a put separately.
  static std::unique_ptr<channel> channel_of(std::unique_ptr<multirail_channel> made);

  /// Call `replace_rails` before anything else.
  multirail_channel(poller& owner, observer& user, process_id peer, const channel_limits& limits,
                    rail_settings settings);
  ~multirail_channel() override;

  process_id peer() const { return peer_; }
  std::string_view transport() const { return limits_.transport; }

  /// About how long a rail may be silent while another answers.
  duration silence_limit() const { return ticks_to_timeout * tick_; }

  /// Goes on over `chan` alone, as rail 0. The peer does the same.
  void replace_rails(std::unique_ptr<channel> chan);

  /// For the side that dialed rail 0. `added` is told of each rail that is lost.
  void set_rail_dialer(std::unique_ptr<rail_dialer> added);

  bool would_take(std::uint32_t number) const;
  void add(std::uint32_t number, std::unique_ptr<channel> chan);

  std::size_t rails() const;
  /// The most that it has had at once.
  std::size_t peak_rails() const { return peak_rails_; }

  /// Whether a rail was closed in order, and the peer has not been heard of since.
  bool was_hung_up_on() const;

  bool stalled() const { return stalled_; }

  /// After the handle has gone: delivers the rest, and closes once the peer has, or at a timeout.
  void linger();
  bool lingers() const { return lingers_; }

  /// Call it before destruction, whose orderly close would look like this process's exit.
  void abort_rails();

  void close(close_reason why, std::string cause);
  close_reason why_closed() const { return why_closed_; }

private:
  class handle;

  /// How many units had come on a rail when it was closed.
  struct closed_rail {
    std::uint64_t rail;
    std::uint64_t received;
  };

  channel_sink& sink();
  void for_each_open(function_ref<void(rail&)> action);
  rail& join(std::uint32_t number, std::unique_ptr<channel> chan);
  void stop_rail_dialer();
  send_status make_room();
  void return_borrowed();
  void expose(const exposed_region& region);
  void conceal(region_key key);
  void report();

  void on_frame(rail& from, frame&& arrived) override;
  void on_landed(rail& from, landing what) override;
  void on_progress(rail& from) override;
  void flush(bool more_may_follow) override;
  bool on_signal(rail& from, const frame_header& header);
  bool on_receipt(rail& from, std::uint64_t count);
  std::uint64_t count_unit(rail& from, std::size_t size);
  void after_input(bool valid);

  void keep_ticking() {
    if (!ticker_.is_linked()) [[unlikely]]
      owner_.start(ticker_, tick_);
  }

  void note_answer() {
    answered_ = true;
    if (std::exchange(stalled_, false)) [[unlikely]]
      observer_.on_unstalled(*this);
  }

  // In failover.cpp.
  void on_closed(rail& from, std::string cause) override;
  void tick();
  bool compare_rails();
  bool watch_for_stall();
  bool bytes_are_moving(rail& via);
  void probe(rail& via);
  void abandon(rail& via);
  void drop(rail& via);
  void release_channel(rail& via);
  std::uint64_t remember_closed(std::uint64_t number, std::uint64_t received);
  bool on_lost(rail& from, const frame_header& header);

  poller& owner_;
  observer& observer_;
  process_id peer_;
  channel_limits limits_;
  std::size_t most_rails_;
  duration tick_;
  /// Null once the endpoint has destroyed it.
  handle* handle_ = nullptr;
  null_sink null_sink_;
  rail_list rails_;
  outbound out_;
  inbound in_;
  bool wants_room_ = false;
  std::size_t peak_rails_ = 1;
  bool lingers_ = false;
  bool closed_ = false;
  close_reason why_closed_ = close_reason::peer_gone;
  std::uint64_t reported_ = 0;
  /// How many units the peer has sent in all, once it has said farewell.
  std::uint64_t last_unit_ = UINT64_MAX;

  timer ticker_{[this] { tick(); }};
  /// Whether the peer has confirmed anything in this tick.
  bool answered_ = false;
  bool stalled_ = false;
  int ticks_unanswered_ = 0;
  int ticks_lingered_ = 0;
  std::vector<closed_rail> closed_rails_;
  std::unique_ptr<rail_dialer> rail_dialer_;
};

} // namespace tutti::detail::rails
