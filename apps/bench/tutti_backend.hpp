#pragma once

#include "payload.hpp"

#include <tutti/communicator.hpp>

#include <vector>

namespace bench {

/// The value of `outcome`. An error ends the run.
template <class T>
T must(tutti::result<T>&& outcome) {
  if (!outcome) [[unlikely]]
    fail(outcome.error().message());
  if constexpr (!std::is_void_v<T>)
    return std::move(*outcome);
}

/// The benchmark's `backend` over Tutti's public API.
class tutti_backend {
public:
  explicit tutti_backend(const tutti::node& node) : world_(tutti::communicator::world(node)) {}

  int rank() const { return world_.rank().value(); }
  int size() const { return world_.size(); }

  void send(int to, int tag, std::span<const std::byte> data) {
    must(world_.send(to, tutti::tag(tag), data).wait());
  }
  void receive(int from, int tag, std::span<std::byte> into) {
    must(world_.receive(from, tutti::tag(tag), into).wait());
  }

  void post_send(int to, int tag, std::span<const std::byte> data) {
    sends_.push_back(world_.send(to, tutti::tag(tag), data));
  }
  void post_receive(int from, int tag, std::span<std::byte> into) {
    receives_.push_back(world_.receive(from, tutti::tag(tag), into));
  }
  void wait_posted() {
    must(tutti::wait_all(sends_));
    must(tutti::wait_all(receives_));
    sends_.clear();
    receives_.clear();
  }

  void barrier() { must(world_.barrier().wait()); }
  void broadcast(int root, std::span<std::byte> data) { must(world_.broadcast(root, data).wait()); }
  void allreduce_sum(std::span<const float> input, std::span<float> output) {
    must(world_.allreduce(input, output, tutti::sum).wait());
  }
  void alltoall(std::span<const std::byte> input, std::span<std::byte> output) {
    must(world_.alltoall(input, output).wait());
  }
  double largest(double value) {
    must(world_.allreduce(std::span{&value, 1}, tutti::max).wait());
    return value;
  }

private:
  tutti::communicator world_;
  std::vector<tutti::request<void>> sends_;
  std::vector<tutti::request<tutti::status>> receives_;
};

} // namespace bench
