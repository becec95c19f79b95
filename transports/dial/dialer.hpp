#pragma once

#include "transports/dial/dial_context.hpp"

#include <list>

namespace tutti::detail {

class shortage_queue;

/// Gets one authenticated connection to a peer. It tries the transports from the quickest down, and
/// races the routes of each. It dials again where the network may have dropped a call.
class dialer final : public list_member, handshake::listener {
public:
  struct route {
    transport* carrier;
    std::string text;

    std::string label() const;
  };

  struct connection {
    std::unique_ptr<channel> chan;
    route via;
    rail_place place;
    /// Why a quicker transport that should have reached the peer did not. Usually empty.
    std::string passed_over;
  };

  struct plan {
    process_id peer;
    /// Grouped by transport, and within each the likeliest first.
    std::vector<route> routes;
    /// Why the other transports have no route, for the error message.
    std::vector<std::string> skipped;
    /// Without a limit, the dialer fails only on the peer's refusal or on proof of its death.
    std::optional<duration> limit;
    /// Whether the first route is known to have led to the peer.
    bool first_has_worked = false;
    /// Whether the peer has closed a connection in order, so that a refusal proves its end.
    bool hung_up = false;
  };

  /// Either `on_made` or `on_failed` is called, once, maybe from `start`. It may dispose of the
  /// dialer.
  struct hooks {
    std::function<rail_place(const transport&)> place;
    /// Whether a stranger's call has reached its own process. May be null.
    std::function<bool(const handshake&)> is_ours;
    /// The peer had our proof, but no welcome will come. May be null, and may stop the dialer.
    std::function<void()> on_commit_failed;
    std::function<void(connection)> on_made;
    /// Reports as the connection manager's `on_unreachable` does. If the peer has ended the
    /// session, the code is `peer_left`, or `protocol_error` if the session broke there.
    std::function<void(errc, std::string)> on_failed;
  };

  dialer(const dial_context& context, shortage_queue& queue, plan wanted, hooks owner);
  ~dialer() override;

  void start();

  /// Stops `which`, if it is not null, and has the poller destroy it after this step.
  static void dispose(std::unique_ptr<dialer> which);

  /// Set while the peer has our proof on a call, and so may already count that call as connected.
  std::optional<rail_place> committed() const;
  bool has_ever_committed() const { return has_committed_; }

  bool starved() const { return !shortage_.empty() && shortage_is_ours_; }
  void note_hang_up() { plan_.hung_up = true; }

private:
  friend class shortage_queue;

  struct path {
    route via;
    /// Whether the route is waiting to be dialed.
    bool due = true;
    bool refused = false;
    bool wrong_peer = false;
    int tries = 0;
    /// How often in a row the peer's host took a call that the peer then left waiting.
    int slow_answers = 0;
    std::vector<std::string> failures;
  };

  struct attempt {
    std::unique_ptr<handshake> shake;
    path* on;
    time_point since;
  };

  using attempt_list = std::list<attempt>;

  void on_proven(handshake& shake) override;
  void on_welcomed(handshake& shake) override;
  void on_failed(handshake& shake, errc code, std::string cause) override;

  std::span<path> current();
  void advance();
  path* next_due();
  void call(path& on);
  void refresh();
  void refresh(path& on, std::size_t most_attempts);
  bool recheck_quicker();
  void retry_soon(path& on);
  void note_failure(path& on, std::string cause);
  void on_refused(path& on);
  bool fail_if_final(const handshake& shake, const path& on, const std::string& cause);
  void time_out();
  void give_up();
  void fail(errc code, std::string cause);
  void stop();
  attempt_list::iterator find(const handshake& shake);
  void drop(attempt_list::iterator which);
  bool from_stranger() const { return plan_.peer == stranger; }
  bool is_local() const;
  bool is_known_address(const path& on) const;
  duration interval() const;

  const dial_context& context_;
  shortage_queue& queue_;
  plan plan_;
  hooks owner_;
  time_point began_ = context_.owner.now();
  std::vector<path> paths_;
  /// Where the paths of the transport that is being tried begin.
  std::size_t first_ = 0;
  std::size_t next_other_route_ = 0;
  attempt_list attempts_;
  const handshake* committed_ = nullptr;
  bool has_committed_ = false;
  bool rechecked_ = false;
  bool stopped_ = false;
  int retries_ = 0;
  errc error_code_ = errc::unreachable;
  /// The shortage for which this dialer waits in the `shortage_queue`, or empty.
  std::string shortage_;
  bool shortage_is_ours_ = false;
  timer next_route_{[this] { advance(); }};
  timer refresher_{[this] { refresh(); }};
  timer limit_{[this] { time_out(); }};
};

/// The dialers that wait for a local resource, such as descriptors. They retry one at a time, so
/// that hundreds of them cost no more than one.
class shortage_queue {
public:
  explicit shortage_queue(poller& owner) : owner_(owner) {}

  void add(dialer& starved);

private:
  void retry();

  poller& owner_;
  linked_list<dialer> waiting_;
  int doublings_ = 0;
  timer pause_{[this] { retry(); }};
};

} // namespace tutti::detail
