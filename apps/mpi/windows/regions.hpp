#pragma once

// The memory of a dynamic window. Each attached region is a window of Tutti's. An origin asks the
// target which region has an address, and caches the answer until that region's key is withdrawn.

#include "apps/mpi/datatypes/buffer.hpp"
#include "apps/mpi/windows/signals.hpp"

#include <tutti/window.hpp>

#include <map>
#include <set>

namespace tutti::detail::mpi {

inline MPI_Count address_of(const void* pointer) {
  return static_cast<MPI_Count>(number_of(pointer));
}

inline MPI_Count end_of(MPI_Count base, window_key key) {
  return base + static_cast<MPI_Count>(key.size().value());
}

/// The last entry that does not start behind `address`, or the end.
inline auto at_or_before(auto& by_base, MPI_Count address) {
  const auto behind = by_base.upper_bound(address);
  return behind == by_base.begin() ? by_base.end() : std::prev(behind);
}

/// A target's answer on which region has an address. Its key names no window if none has.
struct region_answer {
  MPI_Count base = 0;
  window_key key;
};

/// The regions that this process has attached. Any thread may use it.
class attached_regions {
public:
  /// Answers the notices that come to `control`, as long as that lasts.
  static std::shared_ptr<attached_regions> serve(const communicator& ranks, const window& control) {
    auto made = std::make_shared<attached_regions>();
    control.on_notice([made, ranks, in_job = ranks.job_ranks()](const put_notice& question) {
      const auto asker = std::ranges::find(in_job, question.source) - in_job.begin();
      (void)ranks.send(static_cast<int>(asker), tag_of(signal::region),
                       std::array{made->find(static_cast<MPI_Count>(question.value))});
    });
    return made;
  }

  // The poller may be waiting for the mutex, so no window is dropped under it.

  void attach(byte_span memory) {
    const MPI_Count base = address_of(memory.data());
    if (memory.empty()) {
      const std::scoped_lock lock{mutex_};
      empty_ones_.insert(base);
      return;
    }
    const auto exposed = must(window::expose(running_node(), memory));
    const std::scoped_lock lock{mutex_};
    const auto last = at_or_before(by_base_, end_of(base, exposed.key()) - 1);
    if (last != by_base_.end() && end_of(last->first, last->second.key()) > base)
      fail(MPI_ERR_RMA_ATTACH, "the memory overlaps what was attached at {:#x}", last->first);
    by_base_.emplace(base, exposed);
  }

  /// This and `detach_all` return when no access can touch the memory any more.
  void detach(const void* base) {
    decltype(by_base_)::node_type taken;
    const std::scoped_lock lock{mutex_};
    if (empty_ones_.extract(address_of(base)))
      return;
    taken = by_base_.extract(address_of(base));
    if (!taken)
      fail(MPI_ERR_BASE, "no memory is attached at {:#x}", address_of(base));
  }

  void detach_all() {
    decltype(by_base_) taken;
    const std::scoped_lock lock{mutex_};
    taken.swap(by_base_);
  }

private:
  region_answer find(MPI_Count address) const {
    const std::scoped_lock lock{mutex_};
    const auto found = at_or_before(by_base_, address);
    if (found == by_base_.end() || address >= end_of(found->first, found->second.key()))
      return {};
    return {found->first, found->second.key()};
  }

  mutable std::mutex mutex_;
  std::map<MPI_Count, window> by_base_;
  std::multiset<MPI_Count> empty_ones_;
};

/// The regions of one rank that this process has used. Any thread may use it.
class region_cache {
public:
  struct region {
    MPI_Count end() const { return base + static_cast<MPI_Count>(view.key().size().value()); }

    MPI_Count base;
    remote_window view;
  };

  /// The region that has the byte at `address`. Fails if there is none.
  region find(const communicator& ranks, int owner, const remote_window& control,
              MPI_Count address) {
    const std::scoped_lock lock{mutex_};
    if (const region* known = cached(address))
      return *known;
    forget_detached();
    region_answer answer;
    auto answered = ranks.receive(owner, tag_of(signal::region), std::span{&answer, 1});
    must(control.put_with_notice(0, byte_span{}, static_cast<std::uint64_t>(address)).wait());
    must(answered.wait());
    if (answer.key == window_key{})
      fail(MPI_ERR_RMA_RANGE, "rank {} has attached no memory at {:#x}", owner, address);
    // Only a view that has made an access hears of a withdrawal.
    const region fresh{answer.base, {running_node(), answer.key}};
    must(fresh.view.get(0, byte_span{}).wait());
    return by_base_.insert_or_assign(answer.base, fresh).first->second;
  }

private:
  const region* cached(MPI_Count address) {
    auto found = at_or_before(by_base_, address);
    for (; found != by_base_.end() && found->second.view.withdrawn();
         found = at_or_before(by_base_, address))
      by_base_.erase(found);
    return found != by_base_.end() && address < found->second.end() ? &found->second : nullptr;
  }

  // Each view has an actor, so views of detached regions must go even if nobody asks for them
  // again.
  void forget_detached() {
    if (by_base_.size() < next_sweep_)
      return;
    std::erase_if(by_base_, [](const auto& each) { return each.second.view.withdrawn(); });
    next_sweep_ = 2 * by_base_.size();
  }

  std::mutex mutex_;
  std::map<MPI_Count, region> by_base_;
  std::size_t next_sweep_ = 0;
};

} // namespace tutti::detail::mpi
