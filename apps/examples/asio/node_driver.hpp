#pragma once

#include <tutti/node.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

/// Steps a node from an `io_context` that one thread runs. Destroy the driver after the
/// `io_context` has stopped, and before the node.
class node_driver {
public:
  node_driver(boost::asio::io_context& loop, const tutti::node& node)
      : node_(node), descriptor_(loop, node.descriptor().value()), timer_(loop) {
    watch();
  }

  // Asio would close the descriptor, which is the node's.
  ~node_driver() { descriptor_.release(); }

private:
  void watch() {
    descriptor_.async_wait(boost::asio::posix::descriptor_base::wait_read, [this](auto failed) {
      if (!failed) {
        step();
        watch();
      }
    });
  }

  void step() {
    const auto due = node_.step();
    if (due == std::exchange(due_, due))
      return;
    timer_.expires_at(due);
    timer_.async_wait([this](auto cancelled) {
      if (!cancelled) {
        due_ = {};
        step();
      }
    });
  }

  const tutti::node& node_;
  boost::asio::posix::stream_descriptor descriptor_;
  boost::asio::steady_timer timer_;
  std::chrono::steady_clock::time_point due_;
};
