// A peer is held at the very moment at which it copies into our memory.

#include "runtime/base/signals_blocked.hpp"
#include "system/job.hpp"

#include <tutti/window.hpp>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

namespace tutti::test {
namespace {

/// Each runs once, at the next such call.
struct copy_hooks {
  using hook = std::atomic<std::function<void()>*>;

  static void run(hook& next) {
    if (const auto* action = next.exchange(nullptr))
      (*action)();
  }

  static inline hook before_read;
  static inline hook before_write;
  static inline hook after_write;
};

} // namespace
} // namespace tutti::test

// These two stand in for the C library's.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" ssize_t process_vm_readv(pid_t pid, const iovec* here, unsigned long here_count,
                                    const iovec* there, unsigned long there_count,
                                    unsigned long flags) noexcept {
  using tutti::test::copy_hooks;
  copy_hooks::run(copy_hooks::before_read);
  return ::syscall(SYS_process_vm_readv, pid, here, here_count, there, there_count, flags);
}

extern "C" ssize_t process_vm_writev(pid_t pid, const iovec* here, unsigned long here_count,
                                     const iovec* there, unsigned long there_count,
                                     unsigned long flags) noexcept {
  using tutti::test::copy_hooks;
  copy_hooks::run(copy_hooks::before_write);
  const auto copied =
      ::syscall(SYS_process_vm_writev, pid, here, here_count, there, there_count, flags);
  copy_hooks::run(copy_hooks::after_write);
  return copied;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t copy_size = 4 << 20;

/// Lets two ranks wait for each other outside the runtime.
class handshake_by_signal {
public:
  explicit handshake_by_signal(const communicator& world) {
    struct sigaction action{};
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    action.sa_sigaction = [](int, siginfo_t* info, void*) { caller = info->si_value.sival_int; };
    ::sigaction(SIGUSR1, &action, nullptr);
    peer = exchange_pids(world);
  }

  void call() const { ::sigqueue(peer, SIGUSR1, {.sival_int = ::gettid()}); }

  /// Returns the thread that has called. It never sleeps, since that would pass for a freeze.
  static pid_t await() {
    while (caller == 0)
      std::this_thread::yield();
    return caller.exchange(0);
  }

  pid_t peer = 0;

private:
  static inline std::atomic<pid_t> caller;
};

/// A new cgroup below this process's own, which needs root or a delegation.
class freezer_group {
public:
  explicit freezer_group(int version) : version_(version) {
    const std::string mark = version == 1 ? ":freezer:" : "0::";
    const std::filesystem::path root = "/sys/fs/cgroup";
    const auto mount = version == 1               ? root / "freezer"
                       : exists(root / "unified") ? root / "unified"
                                                  : root;
    std::ifstream groups{"/proc/self/cgroup"};
    for (std::string line; std::getline(groups, line);)
      if (const auto at = line.find(mark); at != std::string::npos && (version == 1 || at == 0))
        folder_ = mount.string() + line.substr(at + mark.size()) + "/tutti-test-" +
                  std::to_string(::getpid());
    std::error_code ignored;
    made_ = !folder_.empty() && exists(folder_.parent_path() / "cgroup.procs") &&
            create_directory(folder_, ignored);
  }

  freezer_group(const freezer_group&) = delete;
  freezer_group& operator=(const freezer_group&) = delete;

  ~freezer_group() {
    if (member_ != 0) {
      set(false);
      std::ofstream{folder_.parent_path() / "cgroup.procs"} << member_;
    }
    if (made_)
      ::rmdir(folder_.c_str());
  }

  bool works() const { return made_; }

  void freeze(pid_t process) {
    std::ofstream{folder_ / "cgroup.procs"} << (member_ = process);
    set(true);
  }

private:
  void set(bool frozen) const {
    if (version_ == 1)
      std::ofstream{folder_ / "freezer.state"} << (frozen ? "FROZEN" : "THAWED");
    else
      std::ofstream{folder_ / "cgroup.freeze"} << frozen;
  }

  int version_;
  std::filesystem::path folder_;
  bool made_ = false;
  pid_t member_ = 0;
};

/// Holds a thread of a process, and returns what lets it go.
using freezer = std::function<std::function<void()>(pid_t process, pid_t thread)>;

std::function<void()> by_signal(pid_t process, pid_t) {
  freeze(process);
  return [process] { ::kill(process, SIGCONT); };
}

/// Rank 1 sends, and is frozen with a chunk claimed: first before its call, and then after it.
void check_deadline_with(const freezer& hold) {
  // A tracer must be the thread that lets go.
  const job plan{.variables = {{"TUTTI_BACKGROUND_PROGRESS", "false"}}};
  run_ranks(plan, [&](node&, const communicator& world) {
    const handshake_by_signal other{world};
    for (auto* moment : {&copy_hooks::before_write, &copy_hooks::after_write}) {
      bytes buffer(copy_size, std::byte{1});
      std::function<void()> thaw;
      std::function<void()> hook;
      if (world.rank() == 1) {
        *moment = &(hook = [&] { other.call(), other.await(); });
        EXPECT_FAILS(world.send(0, label, buffer).wait(), errc::peer_gave_up);
      } else {
        copy_hooks::before_read = &(hook = [&] { thaw = hold(other.peer, other.await()); });
        ASSERT_OK(world.probe(1, label).wait());
        auto receive = world.receive(1, label, buffer, within(100ms));
        EXPECT_FAILS(receive.wait(), errc::timed_out);
        std::ranges::fill(buffer, std::byte{});
        if (!thaw)
          thaw = hold(other.peer, other.await());
        copy_hooks::before_read = nullptr;
        thaw();
        other.call();
      }
      // The same cursor and gate serve the next message.
      const auto next = world.broadcast(1, pattern(copy_size, world.rank().value())).wait();
      EXPECT_TRUE(same(next.value(), pattern(copy_size, 1)));
      EXPECT_TRUE(world.rank() == 1 || same(buffer, bytes(copy_size)));
      ASSERT_OK(world.barrier().wait());
    }
  });
}

TEST(frozen_writer, stopped_by_a_signal_neither_holds_a_receive_nor_writes_later) {
  check_deadline_with(by_signal);
}

TEST(frozen_writer, held_by_a_debugger_neither_holds_a_receive_nor_writes_later) {
  check_deadline_with([](pid_t, pid_t thread) {
    EXPECT_EQ(::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr), 0);
    ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
    ::waitpid(thread, nullptr, __WALL);
    return [thread] { ::ptrace(PTRACE_DETACH, thread, nullptr, nullptr); };
  });
}

void check_cgroup(int version) {
  if (!in_rank() && !freezer_group{version}.works())
    GTEST_SKIP() << "this user cannot make a freezer cgroup of version " << version;
  check_deadline_with([version](pid_t process, pid_t) {
    auto group = std::make_shared<freezer_group>(version);
    group->freeze(process);
    return [group]() mutable { group.reset(); };
  });
}

TEST(frozen_writer, in_a_cgroup_of_version_1_neither_holds_a_receive_nor_writes_later) {
  check_cgroup(1);
}

TEST(frozen_writer, in_a_cgroup_of_version_2_neither_holds_a_receive_nor_writes_later) {
  check_cgroup(2);
}

/// Reading the page blocks, also inside the kernel, until this is destroyed.
class missing_page {
public:
  static int open() { return static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC)); }

  explicit missing_page(std::span<std::byte> page) {
    uffdio_api api{.api = UFFD_API};
    uffdio_register range{.range = {reinterpret_cast<std::uintptr_t>(page.data()), page.size()},
                          .mode = UFFDIO_REGISTER_MODE_MISSING};
    EXPECT_EQ(::ioctl(file_, UFFDIO_API, &api), 0);
    EXPECT_EQ(::ioctl(file_, UFFDIO_REGISTER, &range), 0);
  }
  missing_page(const missing_page&) = delete;
  missing_page& operator=(const missing_page&) = delete;
  ~missing_page() { ::close(file_); }

  void await_reader() const {
    uffd_msg fault{};
    EXPECT_GT(::read(file_, &fault, sizeof fault), 0);
  }

private:
  int file_ = open();
};

TEST(frozen_writer, that_sleeps_inside_the_call_is_waited_for) {
  if (const int trial = missing_page::open(); trial < 0 || ::close(trial) != 0)
    GTEST_SKIP() << "this user may not use userfaultfd";
  run_ranks({}, [](node&, const communicator& world) {
    const handshake_by_signal other{world};
    if (world.rank() == 1) {
      void* fresh = ::mmap(nullptr, copy_size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      const std::span data{static_cast<std::byte*>(fresh), copy_size};
      auto last = std::make_unique<missing_page>(data.last(64 << 10));
      const std::jthread pager{[&] {
        last->await_reader();
        other.call();
        other.await();
        last.reset();
      }};
      // This thread will be in no state to run a handler.
      const detail::signals_blocked for_the_pager;
      (void)world.send(0, label, data).wait();
      ASSERT_OK(world.barrier().wait());
      return;
    }
    bytes buffer(copy_size, std::byte{1});
    std::function<void()> hook = [&] { other.await(); };
    copy_hooks::before_read = &hook;
    ASSERT_OK(world.probe(1, label).wait());
    auto receive = world.receive(1, label, buffer, within(100ms));
    EXPECT_FAILS(world.probe(1, tag{2}, within(200ms)).wait(), errc::timed_out);
    EXPECT_FALSE(receive.ended());
    copy_hooks::before_read = nullptr;
    other.call();
    EXPECT_FAILS(receive.wait(), errc::timed_out);
    std::ranges::fill(buffer, std::byte{2});
    ASSERT_OK(world.barrier().wait());
    EXPECT_TRUE(same(buffer, bytes(copy_size, std::byte{2})));
  });
}

/// Rank 1 stops itself where `write` makes it copy, and is declared dead. `release` must then end
/// without it. It wakes after that, and `memory` must stay as it is.
void check_death(
    const std::function<void(node&, const communicator&, std::function<void()>&)>& write,
    const std::function<std::span<std::byte>(node&, const communicator&)>& release) {
  // The launcher fails a job with a rank that was declared dead, so only the ranks' own results
  // count. A broadcast takes a single copy only if it goes as messages.
  const job plan{.variables = {{"TUTTI_LIVENESS_TIMEOUT", "1500ms"},
                               {"TUTTI_PROVIDERS", "shared:off:broadcast"}},
                 .around_launcher = {"sh", "-c", R"("$@" 2>&1 || true)", "sh"}};
  run_processes(plan, [&] {
    auto self = node::start().value();
    self.on_warning([](const std::string&) {});
    const auto world = communicator::world(self);
    const handshake_by_signal other{world};
    if (world.rank() == 1) {
      std::function<void()> pause = [&] {
        other.call();
        ::raise(SIGSTOP);
      };
      write(self, world, pause);
      return other.call();
    }
    const auto memory = release(self, world);
    std::ranges::fill(memory, std::byte{});
    (void)self.stop();
    ::kill(other.peer, SIGCONT);
    other.await();
    EXPECT_TRUE(same(memory, bytes(memory.size())));
  });
}

TEST(frozen_writer, that_is_declared_dead_holds_neither_a_collective_nor_the_stop) {
  bytes buffer(copy_size, std::byte{1});
  check_death(
      [&](node&, const communicator& world, std::function<void()>& pause) {
        copy_hooks::before_write = &pause;
        (void)world.broadcast(1, buffer).wait();
      },
      [&](node&, const communicator& world) {
        std::function<void()> hook = handshake_by_signal::await;
        copy_hooks::before_read = &hook;
        EXPECT_FAILS(world.broadcast(1, buffer).wait(), errc::peer_died);
        return std::span{buffer};
      });
}

remote_window view_of_rank_0(node& self, const communicator& world) {
  return {self, world.broadcast(0, std::vector<window_key>(1)).wait().value()[0]};
}

std::span<std::byte> withdraw_from_the_dead(const window& ours, const communicator& world) {
  EXPECT_OK(world.broadcast(0, std::vector{ours.key()}).wait());
  handshake_by_signal::await();
  EXPECT_FAILS(world.probe(1, label).wait(), errc::peer_died);
  EXPECT_OK(ours.withdraw().wait());
  return ours.bytes();
}

TEST(frozen_writer, that_is_declared_dead_cannot_put_into_a_withdrawn_window) {
  bytes memory(copy_size, std::byte{1});
  check_death(
      [&](node& self, const communicator& world, std::function<void()>& pause) {
        const auto theirs = view_of_rank_0(self, world);
        copy_hooks::before_write = &pause;
        (void)theirs.put_synchronous(0, memory).wait();
      },
      [&](node& self, const communicator& world) {
        return withdraw_from_the_dead(window::expose(self, memory).value(), world);
      });
}

TEST(frozen_writer, that_is_declared_dead_cannot_store_into_a_withdrawn_window_that_it_has_mapped) {
  std::optional<window> ours;
  check_death(
      [](node& self, const communicator& world, std::function<void()>& pause) {
        const auto theirs = view_of_rank_0(self, world);
        const auto mapped = theirs.map().wait().value();
        pause();
        std::ranges::fill(mapped, std::byte{1});
      },
      [&](node& self, const communicator& world) {
        ours = window::allocate(self, byte_count{copy_size}).value();
        return withdraw_from_the_dead(*ours, world);
      });
}

} // namespace
} // namespace tutti::test
