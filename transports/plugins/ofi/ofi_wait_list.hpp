#pragma once

#include <vector>

#include <poll.h>
#include <rdma/fabric.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#include <sys/epoll.h>
#include <unistd.h>

namespace tutti::detail::fabric {

/// One descriptor for all those of a queue with `FI_WAIT_POLLFD`. It follows them only during a
/// sleep, since each epoll set that follows a socket makes its packets take longer.
class wait_list {
public:
  explicit wait_list(fid& queue) : queue_(queue) {}
  wait_list(const wait_list&) = delete;
  ~wait_list() {
    if (epoll_ >= 0)
      ::close(epoll_);
  }

  int descriptor() const { return epoll_; }

  /// Returns false if the descriptor cannot be relied on. It is cheap if nothing has changed.
  bool follow() {
    fi_wait_pollfd now{.nfds = wanted_.size(), .fd = wanted_.data()};
    int code = fi_control(&queue_, FI_GETWAIT, &now);
    if (code == -FI_ETOOSMALL) {
      wanted_.resize(now.nfds);
      now.fd = wanted_.data();
      code = fi_control(&queue_, FI_GETWAIT, &now);
    }
    if (code != 0)
      return false;
    if (!followed_.empty() && now.change_index == version_)
      return true;
    let_go();
    version_ = now.change_index;
    for (std::size_t i = 0; i < now.nfds; ++i) {
      epoll_event interest{.events = static_cast<std::uint32_t>(wanted_[i].events)};
      if (::epoll_ctl(epoll_, EPOLL_CTL_ADD, wanted_[i].fd, &interest) != 0) {
        let_go();
        return false;
      }
      followed_.push_back(wanted_[i].fd);
    }
    return true;
  }

  void let_go() {
    for (; !followed_.empty(); followed_.pop_back())
      ::epoll_ctl(epoll_, EPOLL_CTL_DEL, followed_.back(), nullptr);
  }

private:
  fid& queue_;
  int epoll_ = ::epoll_create1(EPOLL_CLOEXEC);
  std::uint64_t version_ = 0;
  std::vector<pollfd> wanted_;
  std::vector<int> followed_;
};

} // namespace tutti::detail::fabric
