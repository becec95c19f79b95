#include "network.hpp"

#include "outcome.hpp"
#include "tool.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

namespace tutti::cli::script {
namespace {

[[noreturn]] void cannot(std::string_view deed) {
  throw obstacle{fmt::format("{}: {}", deed, detail::errno_text())};
}

std::string address_of(int host) {
  return fmt::format("10.77.0.{}", host + 1);
}

std::string hardware_address_of(int host) {
  return fmt::format("02:00:00:00:00:{:02x}", host + 1);
}

/// The bridge's ports to these hosts, as a set of nft's.
std::string ports_of(const numbers& hosts) {
  return fmt::format("{{ \"port{}\" }}", fmt::join(hosts, "\", \"port"));
}

/// The kernel brings a link up in the background, and until then loses what is sent over it.
void await_link(const std::string& name) {
  const detail::unique_fd socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ifreq link{};
  name.copy(link.ifr_name, sizeof link.ifr_name - 1);
  for (int tries = 0; tries < 10'000; ++tries) {
    if (::ioctl(socket.get(), SIOCGIFFLAGS, &link) != 0)
      cannot("look at the link " + name);
    if ((link.ifr_flags & IFF_RUNNING) != 0)
      return;
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
  throw obstacle{fmt::format("the link {} does not come up", name)};
}

template <class Action>
bool has_step(const scenario& plan) {
  return std::ranges::any_of(
      plan.steps, [](const step& each) { return std::holds_alternative<Action>(each.action); });
}

} // namespace

network::place network::place::current(bool named) {
  const auto hold = [](const char* path) {
    detail::unique_fd held{::open(path, O_RDONLY | O_CLOEXEC)};
    if (!held)
      cannot(fmt::format("open {}", path));
    return held;
  };
  return {hold("/proc/thread-self/ns/net"),
          named ? hold("/proc/thread-self/ns/uts") : detail::unique_fd{}};
}

bool network::place::enter() const {
  return ::setns(net.get(), CLONE_NEWNET) == 0 &&
         (!names || ::setns(names.get(), CLONE_NEWUTS) == 0);
}

network::visit::visit(const network& net, int host) : net_(net) {
  if (!net.hosts_[host].enter())
    cannot("enter " + name_of(host));
}

network::visit::~visit() {
  if (!net_.bridge_.enter())
    std::abort();
}

network::network(const scenario& plan, const spawner& tools, bool named)
    : tools_(tools), bridge_(place::current(named)) {
  for (int host = 0; host < plan.hosts; ++host) {
    const auto name = name_of(host);
    if (::unshare(CLONE_NEWNET | (named ? CLONE_NEWUTS : 0)) != 0 ||
        (named && ::sethostname(name.data(), name.size()) != 0))
      cannot("make " + name);
    hosts_.push_back(place::current(named));
  }
  if (!bridge_.enter())
    cannot("leave the hosts");
  wire_up(has_step<packet_loss>(plan));
  // So that a missing tool shows before any rank has started.
  if (has_step<packet_loss>(plan) || has_step<partition>(plan))
    load_rules();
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
    auto lines =
        fmt::format("link set lo up\n"
                    "link add eth0 index 1000 address {} {} type veth peer name port{} netns "
                    "/proc/self/fd/{}\n"
                    "link set eth0 addrgenmode none\n"
                    "address add {}/24 broadcast + dev eth0\n"
                    "link set eth0 up\n",
                    hardware_address_of(host), single_packets ? "gso_max_segs 1" : "", host,
                    bridge_.net.get(), address_of(host));
    // Without ARP a partition is pure silence, and heals at once.
    for (int other = 0; other < count; ++other)
      if (other != host)
        lines += fmt::format("neigh add {} lladdr {} dev eth0 nud permanent\n", address_of(other),
                             hardware_address_of(other));
    const visit there{*this, host};
    run_ip(lines);
    at_bridge += fmt::format("link set port{0} addrgenmode none\n"
                             "link set port{0} master switch up\n",
                             host);
  }
  run_ip(at_bridge);
  for (int host = 0; host < count; ++host) {
    await_link(fmt::format("port{}", host));
    const visit there{*this, host};
    await_link("eth0");
  }
}

void network::run_ip(const std::string& lines) const {
  run_tool(tools_, {.command = {"ip", "-batch", "-"}, .inherited = {bridge_.net.get()}}, "iproute2",
           lines);
}

void network::apply(const partition& split) {
  split_ = split;
  load_rules();
}

void network::apply(const packet_loss& loss) {
  loss_ = loss;
  load_rules();
}

void network::apply(heal) {
  if (split_.sides.empty() && loss_.share == 0)
    return;
  split_ = {};
  loss_ = {};
  load_rules();
}

// On the bridge, since a sender would be told of a packet that its own host drops. One transaction
// replaces all rules.
void network::load_rules() const {
  std::string rules;
  for (const numbers& from : split_.sides)
    for (const numbers& to : split_.sides)
      if (&from != &to)
        rules += fmt::format("iifname {} oifname {} drop\n", ports_of(from), ports_of(to));
  constexpr int scale = 1'000'000;
  if (const auto lost = std::lround(std::ceil(loss_.share * scale)); lost > 0)
    rules += fmt::format("iifname != {0} oifname != {0} accept\n"
                         "numgen random mod {1} <= {2} drop\n",
                         ports_of(loss_.hosts), scale, lost - 1);
  run_tool(tools_, {.command = {"nft", "-f", "-"}}, "nftables",
           fmt::format("table bridge faults\ndelete table bridge faults\n"
                       "table bridge faults {{\nchain forward {{\n"
                       "type filter hook forward priority 0;\n{}}}\n}}\n",
                       rules));
}

} // namespace tutti::cli::script
