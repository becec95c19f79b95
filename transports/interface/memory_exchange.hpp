#pragma once

#include "runtime/base/intrusive.hpp"
#include "runtime/base/os.hpp"
#include "transports/interface/growing_memory.hpp"

#include <tutti/error.hpp>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <span>

namespace tutti::detail {

/// Names shared memory among those who were invited to it. Nobody else can guess it.
enum class memory_key : std::uint64_t {};

/// Memory that starts as zeros, and lasts as long as any process holds it.
struct shared_memory {
  memory_key key{};
  std::shared_ptr<std::byte> base;
  /// What came with the invitation, if anything did.
  std::shared_ptr<growing_memory> enclosed;
};

/// Names a file that a process has open, for another that may look into it through /proc.
struct open_file {
  /// Maps a part of the file, if it is a sealed memory file and that process still has it.
  result<shared_memory> map(std::size_t size, std::uint64_t offset) const;

  std::int32_t process = 0;
  std::int32_t descriptor = 0;
  /// The numbers above may mean another file in the reader's namespace.
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
};

/// Memory that starts as zeros, to which others can be invited at any time while it has its file.
struct shareable_memory {
  /// Stops sharing: the address and contents stay, but other processes' writes no longer show.
  /// Other threads may go on using the memory.
  void make_private(std::size_t size) const;

  open_file name() const;

  std::shared_ptr<std::byte> base;
  std::shared_ptr<const unique_fd> file;
  /// Where the memory begins in the file.
  std::uint64_t offset = 0;
};

/// Makes `shareable_memory`. Small pieces follow each other in one file, so that they do not take a
/// descriptor each. No place is used twice, since a peer that was given up may still write there.
/// It needs no transport, so any thread may call it.
class shareable_arena {
public:
  result<shareable_memory> allocate(std::size_t size);

private:
  std::mutex guard_;
  std::weak_ptr<const unique_fd> current_;
  std::size_t used_ = 0;
};

/// Waits for another process to change a word of shared memory.
class flag_watcher : public list_member {
public:
  virtual ~flag_watcher() = default;

  /// Called by the poller, once for each `memory_exchange::watch`.
  virtual void on_change() = 0;

  const std::atomic<std::uint64_t>* word = nullptr;
  std::uint64_t seen = 0;
  /// Before this process sleeps, `bit` is set in this word. A writer that finds it there calls
  /// `wake`.
  std::atomic<std::uint32_t>* wake_bits = nullptr;
  std::uint32_t bit = 0;
};

/// The part of a transport through which several processes of one host get to share memory, and
/// wake each other. Addresses are those of that transport.
class memory_exchange {
public:
  virtual ~memory_exchange() = default;

  virtual std::string_view transport_name() const = 0;

  virtual result<std::shared_ptr<growing_memory>> create_growing() = 0;

  /// Makes memory, and invites the processes at `invitees` to it. They get `enclosed` with it,
  /// which must have come from this exchange.
  virtual result<shared_memory> create(std::size_t size, std::span<const std::string_view> invitees,
                                       const std::shared_ptr<growing_memory>& enclosed) = 0;

  /// Invites one process to memory that exists already.
  virtual result<memory_key> invite(const shareable_memory& memory, std::string_view invitee) = 0;

  /// Maps memory whose invitation the inviter has already sent.
  virtual result<shared_memory> accept(memory_key key, std::size_t size, std::uint64_t offset) = 0;

  /// The same, but it leaves the mapping to the caller. Empty if the invitation has not come.
  virtual unique_fd accept_file(memory_key) { return {}; }

  /// Wakes the process at `address`.
  virtual void wake(std::string_view address) = 0;

  void watch(flag_watcher& added) {
    if (!added.is_linked())
      flag_watchers_.push_back(added);
    wants_polling_ = true;
  }

  // The transport calls these from its own `poll`, `arm` and `disarm`.

  bool idle() const { return flag_watchers_.empty(); }

  bool poll() {
    bool worked = false;
    for (auto next = flag_watchers_.begin(); next != flag_watchers_.end();) {
      if (flag_watcher& each = *next++; changed(each)) {
        each.unlink();
        each.on_change();
        worked = true;
      }
    }
    return worked;
  }

  bool arm() {
    for (flag_watcher& each : flag_watchers_)
      each.wake_bits->fetch_or(each.bit);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    return std::ranges::none_of(flag_watchers_, changed);
  }

  void disarm() {
    for (flag_watcher& each : flag_watchers_)
      each.wake_bits->store(0, std::memory_order_relaxed);
  }

protected:
  /// `wants_polling` is the transport's flag, which `watch` sets.
  explicit memory_exchange(bool& wants_polling) : wants_polling_(wants_polling) {}

private:
  static bool changed(const flag_watcher& each) {
    return each.word->load(std::memory_order_relaxed) != each.seen;
  }

  linked_list<flag_watcher> flag_watchers_;
  bool& wants_polling_;
};

} // namespace tutti::detail
