#include "runtime/bootstrap/launcher_link.hpp"

#include "runtime/base/descriptor_passing.hpp"
#include "runtime/base/readiness.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"
#include "runtime/bootstrap/own.hpp"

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

/// Behind a wrapper, the launcher cannot see whether a process has exited or was killed.
class exit_notices {
public:
  /// Never destroyed, since nodes may stop while the process exits.
  static exit_notices& of_process() {
    static auto& only = *new exit_notices;
    return only;
  }

  void add(int socket) {
    const std::lock_guard lock{in_use_};
    sockets_[socket] = ::getpid();
  }

  void remove(int socket) {
    const std::lock_guard lock{in_use_};
    sockets_.erase(socket);
  }

private:
  exit_notices() {
    std::atexit([] { of_process().send(); });
  }

  // In a forked child the lock may be held for ever, and the sockets are the parent's.
  void send() {
    const notice said{notice_kind::exiting};
    if (const std::unique_lock lock{in_use_, std::try_to_lock})
      for (const auto& [socket, owner] : sockets_)
        if (owner == ::getpid())
          ::send(socket, &said, sizeof said, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  std::mutex in_use_;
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
    send_verdicts();
  }

  void report_stopped() override {
    // A forked child that exits destroys its copy, while the node runs on.
    if (std::exchange(stopped_, true) || ::getpid() != owner_)
      return;
    retry_.stop();
    say(notice_kind::stopped);
    if (socket_)
      socket_->await(0);
  }

  void report_expelled() override {
    if (started_by_launcher_)
      note_expulsion();
    expelled_ = true;
    say(notice_kind::expelled);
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
      send_verdicts();
      receive();
    });
    exit_notices::of_process().add(socket_->fd());
    if (expelled_)
      say(notice_kind::expelled);
    send_verdicts();
  }

  /// A socket counts as writable while it is a quarter full, so verdicts leave room for `say`.
  void send_verdicts() {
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

  void say(notice_kind what) const {
    if (const notice said{what}; socket_)
      ::send(socket_->fd(), &said, sizeof said, MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  /// A launcher that is killed outright cannot end the processes that its ranks have started, such
  /// as one behind a wrapper. A link may also close because the launcher had no room for it.
  void end_with_launcher() const {
    if (leads_to_tutti_run(launcher_) && becomes_ready(launcher_, POLLRDHUP, launcher_exit_time))
      ::kill(::getpid(), SIGKILL);
  }

  void receive() {
    const auto heard = launcher_protocol::receive_notices(socket_->fd());
    if (!heard) {
      stopped_ = true;
      socket_->await(0);
      end_with_launcher();
      return;
    }
    for (const auto& [what, peer] : *heard) {
      if (stopped_)
        return;
      if (what == notice_kind::ended && peer != name_.self) {
        known_dead_.insert(peer);
        on_ended_(peer);
      } else if (what == notice_kind::dead && !needs_majority_ && !expelled_) {
        // Each side of a partition declares the other dead, and the user wants both to go on.
        say(notice_kind::going_on);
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
  /// Those of which the launcher knows, or is about to.
  std::set<process_id> known_dead_;
  std::vector<notice> unreported_;
  bool expelled_ = false;
  bool stopped_ = false;
};

} // namespace

std::optional<std::vector<notice>> launcher_protocol::receive_notices(int socket) {
  std::vector<notice> heard(most_notices);
  ssize_t got = 0;
  // A peer that closes with unread packets causes one reset, which comes before its last words.
  do
    got = ::recv(socket, heard.data(), heard.size() * sizeof(notice), MSG_DONTWAIT);
  while (got < 0 && (errno == ECONNRESET || errno == EINTR));
  if (got == 0)
    return {};
  heard.resize(std::max<ssize_t>(got, 0) / sizeof(notice));
  return heard;
}

std::unique_ptr<launcher_link> launcher_link::open(const config& values, poller& loop,
                                                   std::uint64_t job, process_id self,
                                                   std::function<void(process_id)> on_ended) {
  if (values.launcher_fd < 0 || !leads_to_tutti_run(values.launcher_fd))
    return nullptr;
  note_own_launcher(values.launcher_fd);
  return std::make_unique<socket_link>(values, loop, launcher_protocol::node_name{job, self},
                                       std::move(on_ended));
}

} // namespace tutti::detail
