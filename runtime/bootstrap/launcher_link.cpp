#include "runtime/bootstrap/launcher_link.hpp"

#include "runtime/base/descriptor_passing.hpp"
#include "runtime/base/waiting.hpp"
#include "runtime/bootstrap/launcher_clients.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <csignal>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace tutti::detail {
namespace {

using launcher_protocol::notice;
using launcher_protocol::notice_kind;

/// Nothing signals the end of a shortage of descriptors.
constexpr std::chrono::milliseconds link_retry_pause{20};

/// A process that exits closes its sockets one by one.
constexpr std::chrono::milliseconds launcher_exit_time{50};

/// Sends `exiting` on every link when the process calls `exit`. Behind a wrapper, the launcher
/// could not otherwise tell an exit from a kill.
class exit_notices {
public:
  /// Never destroyed, since nodes may stop while the process exits.
  static exit_notices& of_process() {
    static auto& only = *new exit_notices;
    return only;
  }

  void add(int socket) {
    const std::lock_guard lock{mutex_};
    sockets_[socket] = ::getpid();
  }

  void remove(int socket) {
    const std::lock_guard lock{mutex_};
    sockets_.erase(socket);
  }

private:
  exit_notices() {
    std::atexit([] { of_process().send(); });
  }

  // In a forked child the lock may be held for ever, and the sockets are the parent's.
  void send() {
    const notice message{notice_kind::exiting};
    if (const std::unique_lock lock{mutex_, std::try_to_lock})
      for (const auto& [socket, owner] : sockets_)
        if (owner == ::getpid())
          ::send(socket, &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  std::mutex mutex_;
  std::map<int, pid_t> sockets_;
};

class socket_link final : public launcher_link {
public:
  socket_link(const config& values, poller& loop, launcher_protocol::node_name name,
              std::function<void(process_id)> on_ended)
      : loop_(loop), launcher_(values.launcher_fd), name_(name),
        started_by_launcher_(values.address.empty()), needs_majority_(values.require_majority),
        on_ended_(std::move(on_ended)) {
    connect();
  }

  ~socket_link() override {
    report_stopped();
    if (socket_ && ::getpid() == owner_)
      exit_notices::of_process().remove(socket_->fd());
  }

  void report_dead(process_id peer) override {
    if (stopped_ || !known_dead_.insert(peer).second)
      return;
    unreported_.push_back({notice_kind::dead, peer});
    send_dead_notices();
  }

  void report_stopped() override {
    // A forked child that exits destroys its copy, while the node runs on.
    if (std::exchange(stopped_, true) || ::getpid() != owner_)
      return;
    retry_.stop();
    send_notice(notice_kind::stopped);
    if (socket_)
      socket_->await(0);
  }

  void report_expelled() override {
    if (started_by_launcher_)
      note_expulsion();
    expelled_ = true;
    send_notice(notice_kind::expelled);
  }

private:
  void connect() {
    using namespace launcher_protocol;
    int ends[2] = {-1, -1};
    const bool made = ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0;
    unique_fd ours{ends[0]};
    const unique_fd theirs{ends[1]};
    if (!made || !send_with_descriptor(launcher_, encode(request{purpose::link}) + encode(name_),
                                       theirs.get())) {
      if (errno == EAGAIN || errno == EINTR || is_shortage(errno))
        loop_.start(retry_, link_retry_pause);
      return;
    }
    socket_.emplace(loop_, std::move(ours), [this](std::uint32_t) {
      send_dead_notices();
      receive();
    });
    exit_notices::of_process().add(socket_->fd());
    if (expelled_)
      send_notice(notice_kind::expelled);
    send_dead_notices();
  }

  /// A socket counts as writable only up to a quarter full, so these always leave room for
  /// `send_notice`.
  void send_dead_notices() {
    if (!socket_ || stopped_)
      return;
    while (!unreported_.empty() && becomes_ready(socket_->fd(), POLLOUT, {})) {
      const auto count = std::min(unreported_.size(), launcher_protocol::most_notices);
      const auto first = unreported_.size() - count;
      ::send(socket_->fd(), &unreported_[first], count * sizeof(notice),
             MSG_DONTWAIT | MSG_NOSIGNAL);
      unreported_.resize(first);
    }
    socket_->await(unreported_.empty() ? EPOLLIN : EPOLLIN | EPOLLOUT);
  }

  void send_notice(notice_kind what) const {
    if (const notice message{what}; socket_)
      ::send(socket_->fd(), &message, sizeof message, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  /// Kills this process if the launcher has gone: a launcher that was killed cannot end a process
  /// behind a wrapper. The link may also have closed only because the launcher had no room for it,
  /// so this checks the inherited socket.
  void end_with_launcher() const {
    if (leads_to_tutti_run(launcher_) && becomes_ready(launcher_, POLLRDHUP, launcher_exit_time))
      ::kill(::getpid(), SIGKILL);
  }

  void receive() {
    const auto notices = launcher_protocol::receive_notices(socket_->fd());
    if (!notices) {
      stopped_ = true;
      socket_->await(0);
      end_with_launcher();
      return;
    }
    for (const auto& [what, peer] : *notices) {
      if (stopped_)
        return;
      if (what == notice_kind::ended && peer != name_.self) {
        known_dead_.insert(peer);
        on_ended_(peer);
      } else if (what == notice_kind::dead && !needs_majority_ && !expelled_) {
        // Each side of a partition declares the other dead, and the user wants both to go on.
        send_notice(notice_kind::going_on);
      }
    }
  }

  poller& loop_;
  int launcher_; ///< Borrowed.
  launcher_protocol::node_name name_;
  bool started_by_launcher_;
  bool needs_majority_;
  std::function<void(process_id)> on_ended_;
  pid_t owner_ = ::getpid();
  std::optional<watch> socket_;
  timer retry_{[this] { connect(); }};
  /// The dead processes of which the launcher knows, or is about to.
  std::set<process_id> known_dead_;
  std::vector<notice> unreported_;
  bool expelled_ = false;
  bool stopped_ = false;
};

} // namespace

std::optional<std::vector<notice>> launcher_protocol::receive_notices(int socket) {
  std::vector<notice> notices(most_notices);
  ssize_t got = 0;
  // A peer that closes with unread packets causes one reset, which comes before its last packets.
  do
    got = ::recv(socket, notices.data(), notices.size() * sizeof(notice), MSG_DONTWAIT);
  while (got < 0 && (errno == ECONNRESET || errno == EINTR));
  if (got == 0)
    return {};
  notices.resize(std::max<ssize_t>(got, 0) / sizeof(notice));
  return notices;
}

std::unique_ptr<launcher_link> launcher_link::open(const config& values, poller& loop,
                                                   std::uint64_t job, process_id self,
                                                   std::function<void(process_id)> on_ended) {
  if (values.launcher_fd < 0 || !leads_to_tutti_run(values.launcher_fd))
    return nullptr;
  remember_tutti_run(values.launcher_fd);
  return std::make_unique<socket_link>(values, loop, launcher_protocol::node_name{job, self},
                                       std::move(on_ended));
}

} // namespace tutti::detail
