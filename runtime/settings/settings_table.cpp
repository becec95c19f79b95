#include "runtime/settings/settings_table.hpp"

#include "runtime/base/addresses.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/base/process_id.hpp"
#include "runtime/base/split_text.hpp"

#include <climits>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;
using spelling = setting::spelling;
using std::chrono::nanoseconds;

/// The spelling of `field`, given a parser and a printer for its type.
template <class T, class Parse, class Print>
spelling spell(T config::* field, Parse parse, Print print) {
  return {[=](std::string_view text, config& values) {
            return parse(text).map(
                [&](auto value) { values.*field = static_cast<T>(std::move(value)); });
          },
          [=](const config& values) { return std::string{print(values.*field)}; }};
}

auto number(measure of, std::int64_t least, std::int64_t most) {
  return [=](std::string_view text) { return parse_number(text, of, least, most); };
}

spelling count(int config::* field, int least, int most) {
  return spell(field, number(measure::count, least, most),
               [](int value) { return print_number(value, measure::count); });
}

spelling bytes(byte_count config::* field, std::int64_t least, std::int64_t most) {
  return spell(field, number(measure::bytes, least, most),
               [](byte_count value) { return print_number(value.value(), measure::bytes); });
}

spelling span_of_time(nanoseconds config::* field, nanoseconds least) {
  constexpr nanoseconds year = 365 * 24h;
  return spell(field, number(measure::nanoseconds, least.count(), year.count()),
               [](nanoseconds value) { return print_number(value.count(), measure::nanoseconds); });
}

spelling flag(bool config::* field) {
  return spell(field, parse_flag, [](bool value) { return value ? "true" : "false"; });
}

/// An enumeration, with a word for each of its values in order.
template <class Enum>
spelling one_of(Enum config::* field, std::span<const std::string_view> words) {
  return spell(
      field, [=](std::string_view text) { return parse_word(text, words); },
      [=](Enum value) { return words[static_cast<std::size_t>(value)]; });
}

std::string print_list(const std::vector<std::string>& all) {
  return fmt::format("{}", fmt::join(all, ","));
}

/// One or more of `words` with commas between them. They are kept once each, in the order of
/// `words`.
/// The built-in ones in a fixed order, and then the users' plug-ins as they were given.
parsed<std::vector<std::string>> parse_transports(std::string_view text) {
  static constexpr auto words =
      std::to_array<std::string_view>({"shm", "tcp", "hardware", "ucx", "ofi", "portals"});
  if (trimmed(text).empty())
    return tl::unexpected{
        fmt::format("the list is empty; name some of {}", fmt::join(words, ", "))};
  std::vector<std::string> chosen(words.size());
  for (const auto item : split_text(text, ',')) {
    if (trimmed(item).starts_with(plugin_mark)) {
      const auto name = parse_plugin_name(item);
      if (!name)
        return tl::unexpected{name.error()};
      if (std::ranges::count(words, *name) != 0)
        return tl::unexpected{fmt::format("{} is built in, so write it without the @", *name)};
      if (std::ranges::count(chosen, trimmed(item)) == 0)
        chosen.emplace_back(trimmed(item));
    } else if (const auto index = parse_word(item, words)) {
      chosen[*index] = words[*index];
    } else {
      return tl::unexpected{fmt::format("{} (a list has commas between its items)", index.error())};
    }
  }
  std::erase(chosen, "");
  return chosen;
}

spelling plain_text(std::string config::* field) {
  return spell(
      field, [](std::string_view text) { return parsed<std::string>{trimmed(text)}; },
      std::identity{});
}

parsed<port_range> parse_ports(std::string_view text) {
  if (lower_case(trimmed(text)) == "any")
    return {};
  const auto dash = text.find('-');
  const auto first = parse_number(text.substr(0, dash), measure::count, 1, UINT16_MAX);
  const auto last = !first || dash == std::string_view::npos
                        ? first
                        : parse_number(text.substr(dash + 1), measure::count, *first, UINT16_MAX);
  if (!last)
    return tl::unexpected{last.error() + " (give a port, a range such as 7000-7099, or any)"};
  return port_range{static_cast<std::uint16_t>(*first), static_cast<std::uint16_t>(*last)};
}

std::string print_ports(port_range ports) {
  return ports.first == 0            ? "any"
         : ports.first == ports.last ? std::to_string(ports.first)
                                     : fmt::format("{}-{}", ports.first, ports.last);
}

parsed<std::int64_t> parse_rank(std::string_view text) {
  if (lower_case(trimmed(text)) == "any")
    return config::any_rank;
  return parse_number(text, measure::count, 0, most_ranks - 1);
}

std::string print_rank(int rank) {
  return rank == config::any_rank ? "any" : std::to_string(rank);
}

parsed<std::int64_t> parse_pollers(std::string_view text) {
  const auto word = lower_case(trimmed(text));
  if (word == "nic" || word == "numa")
    return word == "nic" ? config::poller_per_nic : config::poller_per_numa_node;
  return parse_number(text, measure::count, 1, config::most_pollers)
      .map_error([](const std::string& why) { return why + " (give a number, nic or numa)"; });
}

std::string print_pollers(int pollers) {
  return pollers > 0 ? std::to_string(pollers) : pollers == config::poller_per_nic ? "nic" : "numa";
}

/// Splits a list of hosts. The error is the first item that `parse` refuses.
parsed<std::vector<std::string>>
parse_hosts(std::string_view text, std::optional<host_and_port> (*parse)(std::string_view)) {
  std::vector<std::string> found;
  if (trimmed(text).empty())
    return found;
  for (const auto item : split_text(text, ','))
    if (!parse(found.emplace_back(trimmed(item))))
      return tl::unexpected{excerpt(found.back())};
  return found;
}

parsed<std::vector<std::string>> parse_addresses(std::string_view text) {
  return parse_hosts(text, host_and_port::parse).map_error([](const std::string& entry) {
    return fmt::format("'{}' is not HOST:PORT, such as node0:7000, 10.0.0.1:7000 or [fd00::1]:7000",
                       entry);
  });
}

parsed<std::vector<std::string>> parse_advertised(std::string_view text) {
  return parse_hosts(text, host_and_port::parse_with_any_port)
      .map_error([](const std::string& entry) {
        return fmt::format("'{}' is not HOST or HOST:PORT, such as node0 or 10.0.0.1:7000", entry);
      });
}

/// In the order of `tls_mode`.
constexpr std::array<std::string_view, 3> tls_names{"false", "true", "auto"};

parsed<tls_mode> parse_tls(std::string_view text) {
  if (const auto flag = parse_flag(text))
    return *flag ? tls_mode::on : tls_mode::off;
  return parse_word(text, tls_names).map([](std::size_t at) { return static_cast<tls_mode>(at); });
}

std::string_view print_tls(tls_mode mode) {
  return tls_names.at(static_cast<std::size_t>(mode));
}

/// The placeholder is too short to be accepted as a secret if someone sets it.
std::string print_secret(const std::string& secret) {
  return secret.empty() ? "" : "(hidden)";
}

spelling as_list(spelling made) {
  made.list = true;
  return made;
}

constexpr std::array<std::string_view, 4> launcher_names{"auto", "none", "pmix", "pmi"};
constexpr std::array<std::string_view, 3> binding_names{"none", "core", "numa"};

std::vector<setting> connection_settings() {
  return {
      {"rank", spell(&config::rank, parse_rank, print_rank),
       "This process's rank in the job, or any to join one that runs. Set by `tutti run`."},
      {"size", count(&config::size, 1, most_ranks),
       "The number of ranks that start the job. Set by `tutti run`."},
      {"launcher_fd", count(&config::launcher_fd, -1, INT_MAX),
       "The descriptor that leads to the launcher, or -1. Set by `tutti run`."},
      {"launcher", one_of(&config::launcher, launcher_names),
       "Which other launcher to listen to: auto, none, pmix or pmi."},
      {"trace_fd", count(&config::trace_fd, -1, INT_MAX),
       "The pipe that takes trace events, or -1. Set by `tutti run --trace`."},
      {"trace", plain_text(&config::trace),
       "A file to which this process appends its trace events, with no launcher."},
      {"address", as_list(spell(&config::address, parse_addresses, print_list)),
       "HOST:PORT of rank 0, to start with no launcher. Members of a running job may follow."},
      {"secret", spell(&config::secret, parse_secret, print_secret),
       "At least 16 random characters that only the job's processes know."},
      {"secret_file", plain_text(&config::secret_file), "A file that holds the secret."},
      {"torch_variables", flag(&config::torch_variables),
       "Takes address, rank and size from MASTER_ADDR, MASTER_PORT, RANK and WORLD_SIZE."},
      {"transports", as_list(spell(&config::transports, parse_transports, print_list)),
       "The transports allowed. The best that reaches a peer is used, whatever the order."},
      {"adapters", as_list(plain_text(&config::adapters)),
       "The devices that a fabric uses, such as mlx5_0:1. If empty, all that are active."},
      {"plugin_path", plain_text(&config::plugin_path), "A folder to look for plug-ins in first."},
      {"ports", spell(&config::ports, parse_ports, print_ports),
       "The TCP ports to listen on, such as 7000-7099. The first that is free is taken."},
      {"interface", plain_text(&config::interface),
       "The network interface to listen on, by name or address. If empty, all that are needed."},
      {"advertise", as_list(spell(&config::advertise, parse_advertised, print_list)),
       "HOST or HOST:PORT at which other hosts reach this process, as behind NAT."},
      {"rails", count(&config::rails, 1, 16),
       "The most links that a connection to another host runs over. With 1, the first that "
       "answers."},
      {"tls", spell(&config::tls, parse_tls, print_tls),
       "Which TCP connections are inside TLS 1.3: those between hosts (auto), all (true) or none "
       "(false). Equal on all ranks."},
  };
}

std::vector<setting> operation_settings() {
  return {
      {"single_copy", flag(&config::single_copy),
       "Lets large messages on one host be copied straight between the processes' memory."},
      {"eager_limit", bytes(&config::eager_limit, 0, 64 << 10),
       "The largest message sent before its receiver asks. A transport may have a lower limit."},
      {"slab_count", count(&config::slab_count, 1, 4096),
       "The number of slabs for messages that arrive before their receive. Equal on all ranks."},
      {"slab_size", bytes(&config::slab_size, 128 << 10, 1 << 30),
       "The size of each slab. Equal on all ranks."},
      {"actor_window", bytes(&config::actor_window, 4 << 10, 1 << 30),
       "How much this process may have in one remote actor's mailbox before it waits."},
      {"actor_budget", bytes(&config::actor_budget, 4 << 10, std::int64_t{1} << 40),
       "How much plain sends to one remote actor may queue up before they fail."},
      {"buffer_budget", bytes(&config::buffer_budget, 4 << 10, std::int64_t{1} << 40),
       "How much the shared buffers that this node has allocated may take together."},
      {"stall_limit", span_of_time(&config::stall_limit, 10ms),
       "How long a pinned actor may keep the poller before it is counted and warned of."},
      {"bank_count", count(&config::bank_count, 1, 64),
       "The number of banks of staging memory for collectives. Equal on all ranks."},
      {"bank_size", bytes(&config::bank_size, 1 << 10, 1 << 30),
       "The size of each bank. Equal on all ranks."},
      {"fragment_size", bytes(&config::fragment_size, 64, 1 << 30),
       "The size of the fragments that pass through shared memory. Equal on all ranks."},
      {"providers", as_list(spell(&config::providers, parse_provider_rules, print_provider_rules)),
       "Rules such as shared:off, flat:off:scan or shared:least_ranks:4. Equal on all ranks."},
      {"algorithms",
       as_list(spell(&config::algorithms, parse_algorithm_rules, print_algorithm_rules)),
       "Rules such as allreduce:ring:1MiB:4, which come before the defaults. Equal on all ranks."},
      {"reproducible", flag(&config::reproducible),
       "Makes reductions independent of placement and algorithm. Equal on all ranks."},
      {"offload", flag(&config::offload),
       "Hands collectives that span hosts to UCC. Equal on all ranks."},
      {"pollers", spell(&config::pollers, parse_pollers, print_pollers),
       "How many pollers a node has: a number, or one for each nic or numa node. Equal on all "
       "ranks."},
      {"background_progress", flag(&config::background_progress),
       "Runs a thread that moves messages while the application does not wait."},
      {"spin", span_of_time(&config::spin, 0ns),
       "How long a waiting thread polls before it sleeps. Ignored when ranks outnumber CPUs."},
      {"bind", one_of(&config::bind, binding_names),
       "Binds the thread that starts the node to a core or NUMA node, by its index on the host."},
      {"start_timeout", span_of_time(&config::start_timeout, 1ns),
       "How long to wait for all ranks to join."},
      {"connect_timeout", span_of_time(&config::connect_timeout, 1ns),
       "How long to try to reach a peer."},
      {"stop_timeout", span_of_time(&config::stop_timeout, 1ns),
       "How long a stopping node waits for its peers to take what it sent."},
      {"liveness_timeout", span_of_time(&config::liveness_timeout, 0ns),
       "How long a peer may be silent, or a link cut, without harm. 0 turns heartbeats and leases "
       "off."},
      {"require_majority", flag(&config::require_majority),
       "Removing a member that is only suspected takes a majority, and a member that loses the "
       "majority stops. With false, every side of a partition goes on."},
  };
}

} // namespace

std::span<const setting> settings_table() {
  // Never destroyed, since a host program may use settings while it exits.
  static const auto& table = *[] {
    auto* all = new std::vector{connection_settings()};
    std::ranges::move(operation_settings(), std::back_inserter(*all));
    return all;
  }();
  return table;
}

std::string job_wide_settings(const config& values) {
  std::string terms;
  for (const auto* name :
       {"bank_count", "bank_size", "fragment_size", "providers", "algorithms", "reproducible",
        "offload", "slab_count", "slab_size", "tls", "require_majority", "pollers"})
    terms += fmt::format("{}={} ", name, find_setting(name).value()->value.print(values));
  return terms;
}

std::optional<std::pair<std::string, std::string>> differing_settings(const std::string& one,
                                                                      const std::string& other) {
  std::istringstream firsts{one};
  std::istringstream seconds{other};
  while (firsts || seconds) {
    std::string first = "nothing more";
    std::string second = first;
    // A stream that has run out leaves the string as it is.
    firsts >> first;
    seconds >> second;
    if (first != second)
      return std::pair{first, second};
  }
  return std::nullopt;
}

parsed<std::string> parse_secret(std::string_view text) {
  constexpr std::size_t shortest = 16;
  const auto secret = trimmed(text);
  if (!secret.empty() && secret.size() < shortest)
    return tl::unexpected{fmt::format(
        "the secret is shorter than {} characters; `openssl rand -hex 32` makes one", shortest)};
  return std::string{secret};
}

parsed<const setting*> find_setting(std::string_view name) {
  std::vector<std::string_view> names;
  for (const auto& entry : settings_table()) {
    if (entry.name == name)
      return &entry;
    names.push_back(entry.name);
  }
  if (const auto meant = closest(name, names))
    return tl::unexpected{fmt::format("unknown setting '{}'; did you mean '{}'?", name, *meant)};
  return tl::unexpected{fmt::format("unknown setting '{}'; the settings are {}", excerpt(name),
                                    fmt::join(names, ", "))};
}

} // namespace tutti::detail
