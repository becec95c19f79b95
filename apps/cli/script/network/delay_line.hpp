#pragma once

#include "apps/cli/script/scenario/scenario.hpp"
#include "runtime/base/os.hpp"
#include "runtime/base/signals_blocked.hpp"

#include <atomic>
#include <mutex>
#include <random>
#include <span>
#include <thread>

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

namespace tutti::cli::script {

/// A thread that carries every packet between the hosts and the bridge, and holds some of them for
/// a while. The kernel's netem would do that, but many kernels are built without it.
class delay_line {
public:
  /// The indices of the two links that it has for each host.
  static int link_to_host(int host) { return 2000 + host; }
  static int link_to_bridge(int host) { return 3000 + host; }

  /// The caller must be in a network namespace that has only those links. Throws a `setup_error`.
  explicit delay_line(int hosts)
      : hosts_(hosts), socket_(::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, htons(ETH_P_ALL))),
        wake_up_(::eventfd(0, EFD_CLOEXEC)), lanes_(static_cast<std::size_t>(hosts) * hosts) {
    const int fd = socket_.get();
    const tpacket_req layout{ring_block_bytes, ring_bytes / ring_block_bytes, slot_bytes,
                             ring_slots};
    const bool ready = socket_ && wake_up_ && set_packet_option(fd, PACKET_VNET_HDR, 1) &&
                       set_packet_option(fd, PACKET_VERSION, int{TPACKET_V2}) &&
                       set_packet_option(fd, PACKET_RX_RING, layout);
    void* ring =
        ready ? ::mmap(nullptr, ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (ring == MAP_FAILED)
      throw setup_error{"open a packet socket, to delay packets: " + detail::errno_text()};
    ring_.reset(static_cast<std::byte*>(ring));
    const detail::signals_blocked for_the_thread;
    thread_ = std::jthread{[this](const std::stop_token& stop) { run(stop); }};
  }

  ~delay_line() {
    thread_.request_stop();
    ::eventfd_write(wake_up_.get(), 1);
  }

  /// Replaces the last delay, and sends on the packets that it held.
  void apply(const packet_delay& delay) {
    const std::lock_guard lock{mutex_};
    release(time_point::max());
    delay_ = delay;
    std::ranges::fill(lanes_, lane{});
    for (const direction& way : delay.ways)
      for (const int from : way.from)
        for (const int to : way.to)
          lanes_[from * hosts_ + to].delayed = true;
  }

private:
  // Packets arrive in a mapped ring, since an ordinary user's socket buffer would overflow in TCP's
  // first burst.
  static constexpr unsigned slot_bytes = 2048;
  static constexpr unsigned ring_slots = 8192;
  static constexpr unsigned ring_block_bytes = 64 << 10;
  static constexpr std::size_t ring_bytes = std::size_t{slot_bytes} * ring_slots;

  /// About 100 MB. Further packets are lost, as in a router's full queue.
  static constexpr std::size_t most_held = 1 << 16;

  /// Each packet comes behind a `virtio_net_hdr`, which says that its checksum is still to be made.
  static constexpr std::size_t offload_header = 10;

  static bool set_packet_option(int socket, int name, const auto& value) {
    return ::setsockopt(socket, SOL_PACKET, name, &value, sizeof value) == 0;
  }

  struct unmapper {
    void operator()(std::byte* ring) const { ::munmap(ring, ring_bytes); }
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

  void run(const std::stop_token& stop) {
    using std::chrono::steady_clock;
    while (!stop.stop_requested()) {
      duration rest = std::chrono::hours{1};
      {
        const std::lock_guard lock{mutex_};
        take_arrivals();
        release(steady_clock::now());
        if (!held_.empty())
          rest = std::max(held_.begin()->first - steady_clock::now(), duration{});
      }
      constexpr std::chrono::seconds second{1};
      const timespec limit{rest / second, (rest % second).count()};
      pollfd watched[] = {{socket_.get(), POLLIN, 0}, {wake_up_.get(), POLLIN, 0}};
      ::ppoll(watched, 2, &limit, nullptr);
    }
  }

  void take_arrivals() {
    // Take only a batch, so that a flood keeps neither due packets nor `apply` waiting.
    for (int batch = 64; batch > 0; --batch, next_slot_ = (next_slot_ + 1) % ring_slots) {
      std::byte* slot = ring_.get() + next_slot_ * slot_bytes;
      auto& header = *reinterpret_cast<tpacket2_hdr*>(slot);
      const std::atomic_ref status{header.tp_status};
      if ((status.load(std::memory_order_acquire) & TP_STATUS_USER) == 0)
        return;
      const auto& source =
          *reinterpret_cast<const sockaddr_ll*>(slot + TPACKET_ALIGN(sizeof header));
      if (source.sll_pkttype != PACKET_OUTGOING && header.tp_snaplen == header.tp_len)
        route(source.sll_ifindex,
              {slot + header.tp_mac - offload_header, header.tp_len + offload_header});
      status.store(TP_STATUS_KERNEL, std::memory_order_release);
    }
  }

  // A packet waits before the bridge, so that a cut that begins meanwhile catches it.
  void route(int link, std::span<const std::byte> packet) {
    if (link >= link_to_bridge(0))
      return send(link_to_host(link - link_to_bridge(0)), packet);
    const int from = link - link_to_host(0);
    if (from < 0 || from >= hosts_)
      return;
    const int to = std::to_integer<int>(packet[offload_header + ETH_ALEN - 1]) - 1;
    if (to < 0 || to >= hosts_ || !lanes_[from * hosts_ + to].delayed)
      return send(link_to_bridge(from), packet);
    if (held_.size() >= most_held)
      return;
    const duration jitter{
        std::uniform_int_distribution<duration::rep>{0, delay_.jitter.count()}(random_)};
    time_point& due = lanes_[from * hosts_ + to].last_due;
    due = std::max(due, std::chrono::steady_clock::now() + delay_.time + jitter);
    held_.emplace(due, held_packet{link_to_bridge(from), {packet.begin(), packet.end()}});
  }

  void release(time_point until) {
    for (; !held_.empty() && held_.begin()->first <= until; held_.erase(held_.begin()))
      send(held_.begin()->second.link, held_.begin()->second.bytes);
  }

  // If this fails the packet is lost, as any may be.
  void send(int link, std::span<const std::byte> packet) const {
    sockaddr_ll to{};
    to.sll_family = AF_PACKET;
    to.sll_ifindex = link;
    ::sendto(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT,
             reinterpret_cast<const sockaddr*>(&to), sizeof to);
  }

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
