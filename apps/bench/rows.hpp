#pragma once

// What each row times. Every rank calls a row's `step` equally often; one step is `operations`
// of the unit that the row reports.

#include "payload.hpp"

#include <concepts>

namespace bench {

/// The message-passing library under test. Its calls block, except `post_*`, which `wait_posted`
/// completes. `largest` is the maximum over all ranks.
template <class T>
concept backend = requires(T& net, int rank, int tag, std::span<std::byte> bytes,
                           std::span<float> floats, double seconds) {
  { net.rank() } -> std::same_as<int>;
  { net.size() } -> std::same_as<int>;
  net.send(rank, tag, bytes);
  net.receive(rank, tag, bytes);
  net.post_send(rank, tag, bytes);
  net.post_receive(rank, tag, bytes);
  net.wait_posted();
  net.barrier();
  net.broadcast(rank, bytes);
  net.allreduce_sum(floats, floats);
  net.alltoall(bytes, bytes);
  { net.largest(seconds) } -> std::same_as<double>;
};

/// How many messages a stream has in flight.
inline constexpr int window = 64;
inline constexpr int match_depth = 4096;
inline constexpr int data_tag = 0;
inline constexpr int ack_tag = match_depth;

/// A round trip between ranks 0 and 1.
class latency_row {
public:
  static constexpr int operations = 2;

  explicit latency_row(std::size_t bytes) : memory_(2, bytes) {}

  template <coverage Cover>
  void step(backend auto& net, std::uint64_t serial) {
    if (net.rank() == 0) {
      send<Cover>(net, 1, 2 * serial);
      receive<Cover>(net, 1, 2 * serial + 1);
    } else if (net.rank() == 1) {
      receive<Cover>(net, 0, 2 * serial);
      send<Cover>(net, 0, 2 * serial + 1);
    }
  }

private:
  template <coverage Cover>
  void send(backend auto& net, int to, std::uint64_t serial) {
    write_message<Cover>(memory_[0], serial);
    net.send(to, data_tag, memory_[0]);
  }

  template <coverage Cover>
  void receive(backend auto& net, int from, std::uint64_t serial) {
    net.receive(from, data_tag, memory_[1]);
    check_message<Cover>(memory_[1], serial);
  }

  buffers<> memory_;
};

/// A window of messages from rank 0 to rank 1, each with buffers of its own, and an empty answer.
class stream_row {
public:
  static constexpr int operations = window;

  explicit stream_row(std::size_t bytes) : memory_(window, bytes) {}

  template <coverage Cover>
  void step(backend auto& net, std::uint64_t serial) {
    if (net.rank() == 0) {
      for (int i = 0; i < window; ++i) {
        write_message<Cover>(memory_[i], serial * window + i);
        net.post_send(1, data_tag, memory_[i]);
      }
      net.wait_posted();
      net.receive(1, ack_tag, {});
    } else if (net.rank() == 1) {
      for (int i = 0; i < window; ++i)
        net.post_receive(0, data_tag, memory_[i]);
      net.wait_posted();
      for (int i = 0; i < window; ++i)
        check_message<Cover>(memory_[i], serial * window + i);
      net.send(0, ack_tag, {});
    }
  }

private:
  buffers<> memory_;
};

/// Messages with distinct tags. Rank 1 asks for the last first, so all others queue up unexpected.
class match_row {
public:
  static constexpr int operations = match_depth;

  template <coverage Cover>
  void step(backend auto& net, std::uint64_t serial) {
    if (net.rank() == 0) {
      for (int tag = 0; tag < match_depth; ++tag) {
        write_message<Cover>(memory_[tag], serial * match_depth + tag);
        net.post_send(1, tag, memory_[tag]);
      }
      net.wait_posted();
      net.receive(1, ack_tag, {});
    } else if (net.rank() == 1) {
      for (int tag = match_depth - 1; tag >= 0; --tag) {
        net.receive(0, tag, memory_[0]);
        check_message<Cover>(memory_[0], serial * match_depth + tag);
      }
      net.send(0, ack_tag, {});
    }
  }

private:
  buffers<> memory_{match_depth, 8};
};

struct barrier_row {
  static constexpr int operations = 1;

  template <coverage>
  void step(backend auto& net, std::uint64_t) {
    net.barrier();
  }
};

/// A sum of floats from one buffer into another. They are small integers, so every order of
/// adding them gives the same result.
class allreduce_row {
public:
  static constexpr int operations = 1;

  explicit allreduce_row(std::size_t bytes) : memory_(2, bytes) {}

  template <coverage Cover>
  void step(backend auto& net, std::uint64_t serial) {
    const auto input = memory_[0];
    const auto output = memory_[1];
    const auto stride = Cover == coverage::whole || input.size() < 2 ? 1 : input.size() - 1;
    const auto base = [serial](std::size_t i) { return static_cast<int>((serial + i) % 1021); };
    const int ranks = net.size();

    for (std::size_t i = 0; i < input.size(); i += stride)
      input[i] = static_cast<float>(base(i) + net.rank());
    net.allreduce_sum(input, output);
    const int sum_of_ranks = ranks * (ranks - 1) / 2;
    for (std::size_t i = 0; i < output.size(); i += stride)
      if (output[i] != static_cast<float>(base(i) * ranks + sum_of_ranks)) [[unlikely]]
        fail("element " + std::to_string(i) + " of an allreduce of " +
             std::to_string(output.size_bytes()) + " bytes is not the sum");
  }

private:
  buffers<float> memory_;
};

/// A broadcast from each rank in turn.
class bcast_row {
public:
  static constexpr int operations = 1;

  explicit bcast_row(std::size_t bytes) : memory_(1, bytes) {}

  template <coverage Cover>
  void step(backend auto& net, std::uint64_t serial) {
    const auto root = static_cast<int>(serial % net.size());
    if (net.rank() == root)
      write_message<Cover>(memory_[0], serial);
    net.broadcast(root, memory_[0]);
    check_message<Cover>(memory_[0], serial);
  }

private:
  buffers<> memory_;
};

/// Each rank has a message of its own for every rank.
class alltoall_row {
public:
  static constexpr int operations = 1;

  alltoall_row(std::size_t bytes, int ranks) : bytes_(bytes), memory_(2, bytes * ranks) {}

  template <coverage Cover>
  void step(backend auto& net, std::uint64_t serial) {
    const int ranks = net.size();
    const auto part = [&](int buffer, int rank) {
      return memory_[buffer].subspan(rank * bytes_, bytes_);
    };
    for (int to = 0; to < ranks; ++to)
      write_message<Cover>(part(0, to), (serial * ranks + net.rank()) * ranks + to);
    net.alltoall(memory_[0], memory_[1]);
    for (int from = 0; from < ranks; ++from)
      check_message<Cover>(part(1, from), (serial * ranks + from) * ranks + net.rank());
  }

private:
  std::size_t bytes_;
  buffers<> memory_;
};

} // namespace bench
