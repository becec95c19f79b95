#include "apps/mpi/requests/background.hpp"

namespace tutti::detail::mpi {

void background_operation::finish(MPI_Status* into) {
  set_empty_status(into);
  must(wait_any(*signal_));
  outcome_.get();
  if (!size_)
    size_ = conclude_();
  set_status(into, MPI_ANY_SOURCE, MPI_ANY_TAG, *size_);
}

background_operation work_queue::post(std::function<void()> work,
                                      background_operation::conclusion conclude) {
  const auto or_out_of_memory = [work = std::move(work)] {
    try {
      work();
    } catch (const std::bad_alloc&) {
      fail(MPI_ERR_NO_MEM, "out of memory");
    }
  };
  task next{std::packaged_task<void()>{or_out_of_memory},
            std::make_shared<request<status>>(make_signal())};
  background_operation made{next.signal, next.work.get_future(), std::move(conclude)};
  const std::scoped_lock lock{mutex_};
  if (!last_signal_)
    thread_ = std::jthread{[this] { serve(); }};
  last_signal_ = next.signal;
  waiting_.push_back(std::move(next));
  return made;
}

void work_queue::drain() {
  std::unique_lock lock{mutex_};
  const auto last = last_signal_;
  lock.unlock();
  if (last)
    must(wait_any(*last));
}

void work_queue::serve() {
  std::unique_lock lock{mutex_};
  while (!waiting_.empty()) {
    {
      task next = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      next.work();
      next.signal->cancel();
    }
    lock.lock();
  }
  last_signal_.reset();
}

} // namespace tutti::detail::mpi
