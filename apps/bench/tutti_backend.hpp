#pragma once

#include "payload.hpp"

#include <tutti/communicator.hpp>
#include <tutti/window.hpp>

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

/// The benchmark's `memory_window`.
class tutti_window {
public:
  tutti_window(const tutti::node& node, std::size_t bytes)
      : world_(tutti::communicator::world(node)),
        ours_(must(tutti::window::allocate(node, tutti::byte_count{bytes}))),
        target_(node, must(world_.broadcast(1, std::vector{ours_.key()}).wait())[0]) {}
  tutti_window(const tutti_window&) = delete;
  ~tutti_window() { synchronise(); }

  std::span<std::byte> memory() const { return ours_.bytes(); }
  void put(std::span<const std::byte> data) { must(target_.put_synchronous(0, data).wait()); }
  void get(std::span<std::byte> into) { must(target_.get(0, into).wait()); }
  void synchronise() { must(world_.barrier().wait()); }

private:
  tutti::communicator world_;
  tutti::window ours_;
  tutti::remote_window target_;
};

/// The benchmark's `backend` over Tutti's public API.
class tutti_backend {
public:
  explicit tutti_backend(const tutti::node& node)
      : world_(tutti::communicator::world(node)), node_(node) {}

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

  tutti_window allocate_window(std::size_t bytes) const { return {node_, bytes}; }

private:
  tutti::communicator world_;
  std::vector<tutti::request<void>> sends_;
  std::vector<tutti::request<tutti::status>> receives_;
  const tutti::node& node_;
};

} // namespace bench
