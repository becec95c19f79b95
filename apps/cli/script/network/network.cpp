#include "apps/cli/script/network/network.hpp"

#include "apps/cli/script/network/connection_table.hpp"
#include "apps/cli/script/network/host_addresses.hpp"
#include "apps/cli/script/network/network_command.hpp"
#include "apps/cli/script/scenario/scenario.hpp"
#include "runtime/base/waiting.hpp"

#include <fmt/format.h>

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

namespace tutti::cli::script {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void cannot(std::string_view action) {
  throw setup_error{fmt::format("{}: {}", action, detail::errno_text())};
}

/// The delay line's link towards that host, and its link towards the bridge.
std::string inlet_of(int host) {
  return fmt::format("inlet{}", host);
}

std::string outlet_of(int host) {
  return fmt::format("outlet{}", host);
}

/// The kernel brings a link up in the background, and until then loses what is sent over it.
void await_link(const std::string& name) {
  const detail::unique_fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ifreq link{};
  name.copy(link.ifr_name, sizeof link.ifr_name - 1);
  for (detail::backoff wait{{}, 1ms}; wait.waited() < 10s; wait.pause()) {
    if (::ioctl(socket.get(), SIOCGIFFLAGS, &link) != 0)
      cannot("look at the link " + name);
    if ((link.ifr_flags & IFF_RUNNING) != 0)
      return;
  }
  throw setup_error{fmt::format("the link {} does not come up", name)};
}

} // namespace

network::namespaces network::namespaces::current(bool named) {
  const auto hold = [](const char* path) {
    detail::unique_fd held{::open(path, O_RDONLY | O_CLOEXEC)};
    if (!held)
      cannot(fmt::format("open {}", path));
    return held;
  };
  return {hold("/proc/thread-self/ns/net"),
          named ? hold("/proc/thread-self/ns/uts") : detail::unique_fd{}};
}

bool network::namespaces::enter() const {
  return ::setns(net.get(), CLONE_NEWNET) == 0 && (!uts || ::setns(uts.get(), CLONE_NEWUTS) == 0);
}

network::host_scope::host_scope(const network& net, const namespaces& there,
                                const std::string& name)
    : net_(net) {
  if (!there.enter())
    cannot("enter " + name);
}

network::host_scope::~host_scope() {
  if (!net_.bridge_.enter())
    std::abort();
}

network::network(const scenario& plan, const process_spawner& spawner, bool named)
    : spawner_(spawner), bridge_(namespaces::current(named)), firewall_(plan, spawner) {
  for (int host = 0; host < plan.hosts; ++host) {
    const auto name = name_of(host);
    if (::unshare(CLONE_NEWNET | (named ? CLONE_NEWUTS : 0)) != 0 ||
        (named && ::sethostname(name.data(), name.size()) != 0))
      cannot("make " + name);
    hosts_.push_back(namespaces::current(named));
  }
  if (plan.has_step<packet_delay>()) {
    if (::unshare(CLONE_NEWNET) != 0)
      cannot("make the delay line");
    delay_namespaces_ = namespaces::current(false);
    delay_line_ = std::make_unique<delay_line>(plan.hosts);
  }
  if (!bridge_.enter())
    cannot("leave the hosts");
  wire_up(plan.has_step<packet_loss>() || plan.has_step<packet_delay>());
  firewall_.check_support();
}

std::string network::name_of(int host) {
  return fmt::format("host{}", host);
}

std::string network::hosts_file(int hosts) {
  std::string text = "127.0.0.1 localhost\n::1 localhost\n";
  for (int host = 0; host < hosts; ++host)
    text += fmt::format("{} {}\n", address_of(host), name_of(host));
  return text;
}

void network::wire_up(bool single_packets) const {
  const int count = static_cast<int>(hosts_.size());
  std::string at_bridge = "link add switch type bridge\nlink set switch addrgenmode none up\n";
  for (int host = 0; host < count; ++host) {
    // Without `gso_max_segs`, dozens of TCP segments cross as one, and would be dropped as one.
    // With the same `index` as its peer, a link takes a second to come up.
    const auto peer =
        delay_namespaces_
            ? fmt::format("{} index {} netns /proc/self/fd/{}", inlet_of(host),
                          delay_line::link_to_host(host), delay_namespaces_->net.get())
            : fmt::format("{} netns /proc/self/fd/{}", port_of(host), bridge_.net.get());
    auto lines = fmt::format("link set lo up\n"
                             "link add eth0 index 1000 address {} {} type veth peer name {}\n"
                             "link set eth0 addrgenmode none\n"
                             "address add {}/24 broadcast + dev eth0\n"
                             "link set eth0 up\n",
                             hardware_address_of(host), single_packets ? "gso_max_segs 1" : "",
                             peer, address_of(host));
    // Without ARP a partition is pure silence, and heals at once.
    for (int other = 0; other < count; ++other)
      if (other != host)
        lines += fmt::format("neigh add {} lladdr {} dev eth0 nud permanent\n", address_of(other),
                             hardware_address_of(other));
    const host_scope there{*this, host};
    run_ip(lines);
    at_bridge += fmt::format("link set {0} addrgenmode none\n"
                             "link set {0} master switch up\n",
                             port_of(host));
  }
  wire_up_delay_line();
  run_ip(at_bridge);
  for (int host = 0; host < count; ++host) {
    await_link(port_of(host));
    if (delay_namespaces_) {
      const host_scope between{*this, *delay_namespaces_, "the delay line"};
      await_link(inlet_of(host));
      await_link(outlet_of(host));
    }
    const host_scope there{*this, host};
    await_link("eth0");
  }
}

void network::wire_up_delay_line() const {
  if (!delay_namespaces_)
    return;
  std::string lines;
  for (int host = 0; host < std::ssize(hosts_); ++host) {
    lines += fmt::format("link add {} index {} type veth peer name {} netns /proc/self/fd/{}\n",
                         outlet_of(host), delay_line::link_to_bridge(host), port_of(host),
                         bridge_.net.get());
    for (const auto& link : {inlet_of(host), outlet_of(host)})
      lines += fmt::format("link set {0} addrgenmode none\nlink set {0} up\n", link);
  }
  const host_scope between{*this, *delay_namespaces_, "the delay line"};
  run_ip(lines);
}

void network::run_ip(const std::string& lines) const {
  std::vector<int> namespaces{bridge_.net.get()};
  if (delay_namespaces_)
    namespaces.push_back(delay_namespaces_->net.get());
  run_network_command(spawner_,
                      {.command = {"ip", "-batch", "-"}, .inherited = std::move(namespaces)},
                      "iproute2", lines);
}

void network::apply(const packet_delay& delay) {
  if (delay_line_)
    delay_line_->apply(delay);
}

// All connections are listed before any is reset, so that one which is made in answer is spared.
void network::apply(const connection_reset& reset) const {
  std::vector<numbers> peers(hosts_.size());
  for (const direction& way : reset.ways)
    for (const int host : way.from)
      std::ranges::copy(way.to, std::back_inserter(peers[host]));
  std::vector<connection_table> tables;
  for (int host = 0; host < std::ssize(hosts_); ++host) {
    std::erase(peers[host], host);
    const host_scope there{*this, host};
    tables.emplace_back(peers[host]);
  }
  for (const connection_table& each : tables)
    each.abort_all();
}

void network::apply(heal all) {
  firewall_.apply(all);
  apply(packet_delay{});
}

} // namespace tutti::cli::script
