#include "apps/mpi/windows/regions.hpp"

namespace tutti::detail::mpi {

namespace {

MPI_Count address_of(const void* pointer) {
  return static_cast<MPI_Count>(number_of(pointer));
}

MPI_Count end_of(MPI_Count base, window_key key) {
  return base + static_cast<MPI_Count>(key.size().value());
}

/// The last entry that does not start behind `address`, or the end.
auto at_or_before(auto& by_base, MPI_Count address) {
  const auto behind = by_base.upper_bound(address);
  return behind == by_base.begin() ? by_base.end() : std::prev(behind);
}

} // namespace

std::shared_ptr<attached_regions> attached_regions::serve(const communicator& ranks,
                                                          const window& control) {
  auto made = std::make_shared<attached_regions>();
  control.on_notice([made, ranks, in_job = ranks.job_ranks()](const put_notice& question) {
    const auto asker = std::ranges::find(in_job, question.source) - in_job.begin();
    (void)ranks.send(static_cast<int>(asker), tag_of(signal::region),
                     std::array{made->find(static_cast<MPI_Count>(question.value))});
  });
  return made;
}

region_answer attached_regions::find(MPI_Count address) const {
  const std::scoped_lock lock{mutex_};
  const auto found = at_or_before(by_base_, address);
  if (found == by_base_.end() || address >= end_of(found->first, found->second.key()))
    return {};
  return {found->first, found->second.key()};
}

// The poller may be waiting for the mutex, so no window is dropped under it.

void attached_regions::attach(byte_span memory) {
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

void attached_regions::detach(const void* base) {
  decltype(by_base_)::node_type taken;
  const std::scoped_lock lock{mutex_};
  if (empty_ones_.extract(address_of(base)))
    return;
  taken = by_base_.extract(address_of(base));
  if (!taken)
    fail(MPI_ERR_BASE, "no memory is attached at {:#x}", address_of(base));
}

void attached_regions::detach_all() {
  decltype(by_base_) taken;
  const std::scoped_lock lock{mutex_};
  taken.swap(by_base_);
}

const region_cache::region* region_cache::cached(MPI_Count address) {
  auto found = at_or_before(by_base_, address);
  for (; found != by_base_.end() && found->second.view.withdrawn();
       found = at_or_before(by_base_, address))
    by_base_.erase(found);
  return found != by_base_.end() && address < found->second.end() ? &found->second : nullptr;
}

// Each view has an actor, so views of detached regions must go even if nobody asks for them again.
void region_cache::forget_detached() {
  if (by_base_.size() < next_sweep_)
    return;
  std::erase_if(by_base_, [](const auto& each) { return each.second.view.withdrawn(); });
  next_sweep_ = 2 * by_base_.size();
}

region_cache::region region_cache::find(const communicator& ranks, int owner,
                                        const remote_window& control, MPI_Count address) {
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

} // namespace tutti::detail::mpi
