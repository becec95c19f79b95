#pragma once

// Work that blocks, such as file I/O, behind a request. It has threads of its own, so that it holds
// up neither the program nor a poller.

#include "apps/mpi/requests/operation.hpp"

#include <deque>
#include <functional>
#include <future>
#include <thread>

namespace tutti::detail::mpi {

/// Ends when its work has, and cannot be cancelled.
class background_operation {
public:
  /// Runs on the thread that completes the request, and returns the size for the status.
  using conclusion = std::function<MPI_Count()>;

  background_operation(std::shared_ptr<const request<status>> signal, std::future<void> outcome,
                       conclusion conclude)
      : signal_(std::move(signal)), outcome_(std::move(outcome)), conclude_(std::move(conclude)) {}

  std::optional<request_view> pending() const {
    return signal_->ended() ? std::nullopt : std::optional<request_view>{*signal_};
  }
  void cancel() const {}
  void finish(MPI_Status* into);

private:
  std::shared_ptr<const request<status>> signal_;
  std::shared_future<void> outcome_;
  conclusion conclude_;
  std::optional<MPI_Count> size_;
};

/// Runs work in the order of posting. It has a thread only while there is some. Any thread may use
/// it, and its destructor waits for all work.
class work_queue {
public:
  background_operation post(std::function<void()> work, background_operation::conclusion conclude);

  /// Waits for all that has been posted.
  void drain();

private:
  struct task {
    std::packaged_task<void()> work;
    std::shared_ptr<const request<status>> signal;
  };

  void serve();

  std::mutex mutex_;
  std::deque<task> waiting_;
  /// That of the last task, while the thread runs.
  std::shared_ptr<const request<status>> last_signal_;
  std::jthread thread_;
};

} // namespace tutti::detail::mpi
