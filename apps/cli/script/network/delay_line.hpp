#pragma once

#include "apps/cli/script/scenario/scenario.hpp"
#include "runtime/base/os.hpp"

#include <mutex>
#include <random>
#include <span>
#include <thread>

namespace tutti::cli::script {

/// A thread that carries every packet between the hosts and the bridge, and holds some of them for
/// a while. The kernel's netem would do that, but many kernels are built without it.
class delay_line {
public:
  /// The indices of the two links that it has for each host.
  static int link_to_host(int host) { return 2000 + host; }
  static int link_to_bridge(int host) { return 3000 + host; }

  /// The caller must be in a network namespace that has only those links. Throws a `setup_error`.
  explicit delay_line(int hosts);
  delay_line(const delay_line&) = delete;
  delay_line& operator=(const delay_line&) = delete;
  ~delay_line();

  /// Replaces the last delay, and sends on the packets that it held.
  void apply(const packet_delay& delay);

private:
  struct unmapper {
    void operator()(std::byte* ring) const;
  };

  struct held_packet {
    int link;
    std::vector<std::byte> bytes;
  };

  /// The path from one host to another.
  struct lane {
    bool delayed = false;
    /// No later packet passes the one that is due then.
    time_point last_due;
  };

  void run(const std::stop_token& stop);
  void take_arrivals();
  void route(int link, std::span<const std::byte> packet);
  void release(time_point until);
  void send(int link, std::span<const std::byte> packet) const;

  int hosts_;
  detail::unique_fd socket_;
  detail::unique_fd wake_up_;
  std::unique_ptr<std::byte, unmapper> ring_;
  std::size_t next_slot_ = 0;

  std::mutex mutex_;
  packet_delay delay_;
  /// By sender, then by receiver.
  std::vector<lane> lanes_;
  std::multimap<time_point, held_packet> held_;
  std::mt19937_64 random_{std::random_device{}()};

  std::jthread thread_;
};

} // namespace tutti::cli::script
