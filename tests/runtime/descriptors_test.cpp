// Descriptors under forks, closed standard streams and shortages.

#include "runtime/base/forks.hpp"
#include "runtime/progress/poller.hpp"

#include <gmock/gmock.h>

#include <thread>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace tutti::detail;
using namespace std::chrono_literals;

namespace {

bool is_open(int fd) {
  return ::fcntl(fd, F_GETFD) >= 0;
}

bool holds_in_a_child(const std::function<bool()>& check) {
  const pid_t child = ::fork();
  if (child == 0)
    ::_exit(check() ? 0 : 1);
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

TEST(descriptors, a_forked_child_loses_ours_and_may_use_their_numbers) {
  close_descriptors_in_forks();
  unique_fd ours{::eventfd(0, 0)};
  const int number = ours.get();
  const int borrowed = ::eventfd(0, 0);
  const int programs = ::open("/dev/null", O_RDONLY);
  close_in_forks(borrowed);
  EXPECT_TRUE(holds_in_a_child([&] {
    if (is_open(number) || is_open(borrowed) || !is_open(programs))
      return false;
    ::dup2(programs, number);
    ours = {};
    return is_open(number);
  }));
  EXPECT_TRUE(is_open(number) && is_open(borrowed));
  ::dup2(programs, borrowed);
  EXPECT_TRUE(holds_in_a_child([&] { return is_open(borrowed); })) << "it is another file now";
  ::close(borrowed);
  ::close(programs);
}

TEST(descriptors, none_takes_the_number_of_a_closed_standard_stream) {
  EXPECT_TRUE(holds_in_a_child([] {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
      ::close(stream);
    const unique_fd ours{::eventfd(0, EFD_CLOEXEC)};
    return ours.get() > STDERR_FILENO && ::fcntl(ours.get(), F_GETFD) == FD_CLOEXEC &&
           !is_open(STDIN_FILENO);
  }));
}

TEST(descriptors, a_shortage_names_its_limit) {
  const auto lacking = os_failure("open a socket", EMFILE).value();
  EXPECT_EQ(lacking.code(), tutti::errc::out_of_resources);
  EXPECT_THAT(lacking.cause(), testing::HasSubstr("ulimit -n"));
  EXPECT_THAT(thread_failure("start", EAGAIN).value().cause(), testing::HasSubstr("ulimit -u"));
  EXPECT_EQ(os_failure("open a socket", EACCES).value().code(), tutti::errc::system_error);
}

/// Has the kernel answer this thread as it does a user who is out of `epoll` watches.
bool refuse_epoll_watches() {
  std::array<sock_filter, 4> program{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_epoll_ctl, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSPC),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{program.size(), program.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

TEST(descriptors, one_that_epoll_has_no_room_for_is_served_and_gets_in_later) {
  manual_clock time;
  const auto loop = poller::make(time).value();
  int wakeups = 0;
  watch wakeup_fd{*loop, unique_fd{::eventfd(0, EFD_NONBLOCK)}, [&](std::uint32_t events) {
                    eventfd_t count = 0;
                    wakeups +=
                        events == EPOLLIN && ::eventfd_read(wakeup_fd.fd(), &count) == 0 ? 1 : 0;
                  }};
  const auto notify_and_step = [&] {
    ::eventfd_write(wakeup_fd.fd(), 1);
    time.advance(50ms);
    loop->check_events_soon();
    loop->step();
  };
  bool refused = false;
  std::thread{[&] {
    refused = refuse_epoll_watches();
    wakeup_fd.await(EPOLLIN);
    notify_and_step();
    notify_and_step();
  }}.join();
  if (!refused)
    GTEST_SKIP() << "this system allows no seccomp filter";
  EXPECT_EQ(wakeups, 2);
  notify_and_step();
  notify_and_step();
  EXPECT_EQ(wakeups, 3)
      << "the step that got it in did not poll it, and the next found both wake-ups";
  EXPECT_EQ(loop->next_timer(), time_point::max());
}

} // namespace
