#pragma once

// The benchmark's backend over MPI's C API.

#include "payload.hpp"

#include <limits>
#include <vector>

#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

namespace bench {

int count(const auto& elements) {
  if (elements.size() > std::numeric_limits<int>::max()) [[unlikely]]
    fail("MPI counts elements in an int, and this row has more");
  return static_cast<int>(elements.size());
}

/// A window's size in whole pages, as in Tutti, so that no two ranks' memory shares a cache line.
inline MPI_Aint whole_pages(std::size_t bytes) {
  return static_cast<MPI_Aint>((bytes + 4095) / 4096 * 4096);
}

/// The benchmark's `memory_window`, in one epoch of passive access.
class mpi_window {
public:
  explicit mpi_window(std::size_t bytes) : size_(bytes) {
    MPI_Win_allocate(whole_pages(bytes), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base_, &window_);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window_);
  }
  mpi_window(const mpi_window&) = delete;
  ~mpi_window() {
    MPI_Win_unlock_all(window_);
    MPI_Win_free(&window_);
  }

  std::span<std::byte> memory() const { return {base_, size_}; }
  void put(std::span<const std::byte> data) {
    MPI_Put(data.data(), count(data), MPI_BYTE, 1, 0, count(data), MPI_BYTE, window_);
    MPI_Win_flush(1, window_);
  }
  void get(std::span<std::byte> into) {
    MPI_Get(into.data(), count(into), MPI_BYTE, 1, 0, count(into), MPI_BYTE, window_);
    MPI_Win_flush_local(1, window_);
  }
  void synchronise() {
    MPI_Win_sync(window_);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(window_);
  }

private:
  std::byte* base_ = nullptr;
  std::size_t size_;
  MPI_Win window_ = MPI_WIN_NULL;
};

/// The benchmark's `backend` over MPI, whose default error handler ends the job.
class mpi_backend {
public:
  mpi_backend() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int rank() const { return rank_; }
  int size() const { return size_; }

  void send(int to, int tag, std::span<const std::byte> data) {
    MPI_Send(data.data(), count(data), MPI_BYTE, to, tag, MPI_COMM_WORLD);
  }
  void receive(int from, int tag, std::span<std::byte> into) {
    MPI_Recv(into.data(), count(into), MPI_BYTE, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  void post_send(int to, int tag, std::span<const std::byte> data) {
    MPI_Isend(data.data(), count(data), MPI_BYTE, to, tag, MPI_COMM_WORLD, &posted_.emplace_back());
  }
  void post_receive(int from, int tag, std::span<std::byte> into) {
    MPI_Irecv(into.data(), count(into), MPI_BYTE, from, tag, MPI_COMM_WORLD,
              &posted_.emplace_back());
  }
  void wait_posted() {
    MPI_Waitall(count(posted_), posted_.data(), MPI_STATUSES_IGNORE);
    posted_.clear();
  }

  void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
  void broadcast(int root, std::span<std::byte> data) {
    MPI_Bcast(data.data(), count(data), MPI_BYTE, root, MPI_COMM_WORLD);
  }
  void allreduce_sum(std::span<const float> input, std::span<float> output) {
    MPI_Allreduce(input.data(), output.data(), count(input), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  void alltoall(std::span<const std::byte> input, std::span<std::byte> output) {
    const int each = count(input.first(input.size() / size_));
    MPI_Alltoall(input.data(), each, MPI_BYTE, output.data(), each, MPI_BYTE, MPI_COMM_WORLD);
  }
  double largest(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
  }

  static mpi_window allocate_window(std::size_t bytes) { return mpi_window{bytes}; }

private:
  int rank_ = 0;
  int size_ = 0;
  std::vector<MPI_Request> posted_;
};

} // namespace bench
