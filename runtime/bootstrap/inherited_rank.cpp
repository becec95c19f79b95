// Keeps a rank's child process from joining the job in its parent's name.
//
// The child inherits the variables that gave its parent an identity: a rank, and a way to reach the
// job. So a process that uses Tutti leaves a mark with a digest of those variables, and a
// descendant that finds the same ones knows that they are not meant for it. A wrapper such as a
// shell leaves no mark.
//
// The mark is a variable from the moment that the library is loaded. A child may be given an older
// copy of the environment, so once a node has started it is also the name of a mapping, which
// descendants find through /proc.

#include "runtime/base/os.hpp"
#include "runtime/base/procfs.hpp"
#include "runtime/bootstrap/bootstrap.hpp"
#include "runtime/bootstrap/launcher_clients.hpp"
#include "runtime/settings/launcher_variables.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <span>
#include <sstream>

#include <sys/mman.h>
#include <unistd.h>

namespace tutti::detail {
namespace {

constexpr auto mark_variable = "_TUTTI_RANK_HOLDER";
constexpr std::string_view mark_mapping = "tutti-rank-holder ";

/// Deeper trees of processes than this are not searched.
constexpr int most_ancestors = 32;

/// The digest of one group of variables that can give a process its identity.
struct identity_digest {
  /// 0 if none of its variables is set.
  std::uint64_t variables = 0;
  /// The inode of the launcher's socket, whose number may be the same in an inner job.
  std::uint64_t socket = 0;

  static identity_digest of(std::span<const char* const> names, const char* descriptor = nullptr) {
    std::string text;
    for (const char* name : names)
      if (const auto value = environment_value(name); !value.empty())
        text.append(name).append("=").append(value).push_back('\0');
    identity_digest made{text.empty() ? 0 : std::hash<std::string>{}(text)};
    if (const char* number = descriptor != nullptr ? std::getenv(descriptor) : nullptr)
      made.socket = socket_inode(std::atoi(number)).value_or(0);
    return made;
  }

  /// The socket need not be there: a program in between may have closed it.
  bool comes_from(const identity_digest& parent) const {
    return variables != 0 && variables == parent.variables &&
           (socket == 0 || socket == parent.socket);
  }
};

/// What a process leaves for its descendants: who it is, and the digests of its variables.
struct holder_mark {
  std::uint64_t pid = 0;
  bool started = false;
  identity_digest tutti_run;
  identity_digest external_launcher;
  identity_digest address;

  static holder_mark of_this_process() {
    std::vector<const char*> others{protocol_variables.begin(), protocol_variables.end()};
    for (const auto& each : launcher_hints)
      others.push_back(each.variable);
    std::vector<const char*> address_variables{"TUTTI_ADDRESS", "TUTTI_RANK",  "TUTTI_SIZE",
                                               "MASTER_ADDR",   "MASTER_PORT", "WORLD_SIZE",
                                               "RANK"};
    if (environment_value("TUTTI_ADDRESS").empty())
      address_variables.push_back("TUTTI_CONFIG");
    return {static_cast<std::uint64_t>(::getpid()), false,
            identity_digest::of(std::array{"TUTTI_LAUNCHER_FD"}, "TUTTI_LAUNCHER_FD"),
            identity_digest::of(others, "PMI_FD"), identity_digest::of(address_variables)};
  }

  bool gives_a_rank() const {
    return (tutti_run.variables | external_launcher.variables | address.variables) != 0;
  }

  /// The text always has the same length, so that the variable can be changed in place.
  std::string encode() const {
    return fmt::format("{:010} {:d} {:020} {:020} {:020} {:020} {:020}", pid, started,
                       tutti_run.variables, tutti_run.socket, external_launcher.variables,
                       external_launcher.socket, address.variables);
  }

  static std::optional<holder_mark> decode(std::string_view text) {
    holder_mark made;
    if (std::istringstream{std::string{text}} >> made.pid >> made.started >>
        made.tutti_run.variables >> made.tutti_run.socket >> made.external_launcher.variables >>
        made.external_launcher.socket >> made.address.variables)
      return made;
    return {};
  }
};

/// Which groups of variables this process has only inherited from a parent.
struct inherited_identities {
  void add(const holder_mark& ours, const holder_mark& parent) {
    tutti_run |= ours.tutti_run.comes_from(parent.tutti_run);
    external_launcher |= ours.external_launcher.comes_from(parent.external_launcher);
    address |= ours.address.comes_from(parent.address);
  }

  bool tutti_run = false;
  bool external_launcher = false;
  bool address = false;
};

/// The variable's value, if this program has set it. It lives as long as the environment does.
char* own_mark = nullptr;

/// The last process of this program, forks included, that has started a node with the environment's
/// identity.
std::atomic<pid_t> rank_holder = 0;

// Runs as the library loads, since later another thread might be reading the environment.
[[gnu::constructor]] void mark_environment() {
  // A preloaded library is in the wrappers too.
  const auto preloaded = environment_value("LD_PRELOAD");
  if (preloaded.find("libtutti") != preloaded.npos || preloaded.find("libmpi") != preloaded.npos)
    return;
  const auto ours = holder_mark::of_this_process();
  if (!ours.gives_a_rank())
    return;
  if (const auto parent = holder_mark::decode(environment_value(mark_variable));
      parent && parent->pid != ours.pid) {
    inherited_identities inherited;
    inherited.add(ours, *parent);
    // The parent's mark goes on to our own children, unless a launcher has given us a new identity.
    if ((inherited.tutti_run || inherited.external_launcher || inherited.address) &&
        (inherited.tutti_run || ours.tutti_run.variables == 0))
      return;
  }
  if (::setenv(mark_variable, ours.encode().c_str(), 1) == 0)
    own_mark = std::getenv(mark_variable);
}

void mark_start(holder_mark ours) {
  if (rank_holder.exchange(::getpid()) == ::getpid())
    return;
  ours.started = true;
  const auto text = ours.encode();
  if (own_mark != nullptr && own_mark == std::getenv(mark_variable))
    text.copy(own_mark, text.size());
  if (const unique_fd file{::memfd_create((std::string{mark_mapping} + text).c_str(), MFD_CLOEXEC)})
    static_cast<void>(::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.get(), 0));
}

std::vector<holder_mark> marks_of_ancestors() {
  std::vector<holder_mark> found;
  pid_t pid = procfs::parent_of("self").value_or(0);
  for (int depth = 0; pid > 0 && depth < most_ancestors; ++depth) {
    std::ifstream maps{fmt::format("/proc/{}/maps", pid)};
    for (std::string line; std::getline(maps, line);)
      if (const auto start = line.find(mark_mapping); start != line.npos)
        if (const auto mark = holder_mark::decode(line.substr(start + mark_mapping.size())))
          found.push_back(*mark);
    pid = procfs::parent_of(std::to_string(pid)).value_or(0);
  }
  return found;
}

/// Whether address, rank and size are still the environment's, and not set by the program.
bool identity_is_from_environment(const config& values) {
  const auto given = settings::from_environment();
  if (!given)
    return false;
  const config& read = config::of(*given);
  return read.address == values.address && read.rank == values.rank && read.size == values.size;
}

/// Clears the inherited settings. Returns whether that takes the process out of a job.
bool drop_inherited_settings(const inherited_identities& inherited, config& values) {
  const auto is_in_job = [&] {
    return values.launcher_fd >= 0 || !values.launcher_variables.empty() || !values.address.empty();
  };
  const bool was_in_job = is_in_job();
  const bool lost_address =
      inherited.address && !values.address.empty() && identity_is_from_environment(values);
  const bool lost_launcher = inherited.tutti_run && values.launcher_fd >= 0;
  if (lost_address)
    values.address.clear();
  if (lost_launcher)
    values.launcher_fd = values.trace_fd = -1;
  if (inherited.external_launcher)
    values.launcher_variables.clear();
  const bool left_job = was_in_job && !is_in_job();
  // A launcher that the parent has started gives the rank and the size anew.
  if (left_job || (lost_launcher && values.address.empty())) {
    values.rank = 0;
    values.size = 1;
  }
  return left_job;
}

} // namespace

void drop_inherited_rank(config& values) {
  const auto ours = holder_mark::of_this_process();
  if (!ours.gives_a_rank())
    return;
  const pid_t holder = rank_holder;
  std::vector<holder_mark> parents =
      holder == 0 ? marks_of_ancestors() : std::vector<holder_mark>{};
  // A fork keeps the rank of a program that has yet to start a node, as a daemon must.
  if (holder != 0 && holder != ::getpid())
    parents.emplace_back(ours).started = true;
  if (const auto mark = holder_mark::decode(environment_value(mark_variable));
      mark && own_mark == nullptr && mark->pid != ours.pid)
    parents.push_back(*mark);

  inherited_identities inherited;
  for (const holder_mark& each : parents)
    inherited.add(ours, each);
  const bool launcher_is_none =
      environment_value("TUTTI_LAUNCHER") == "none" && values.address.empty();
  inherited.tutti_run |= launcher_is_none;
  inherited.external_launcher |= launcher_is_none;
  if (!drop_inherited_settings(inherited, values))
    return mark_start(ours);
  if (parents.empty())
    return;
  // With the job's secret this process would listen, perhaps on its parent's port.
  values.secret.clear();
  values.secret_file.clear();
  // A parent that has not started a node may have meant this process to take its rank.
  if (!launcher_is_none && std::ranges::none_of(parents, &holder_mark::started))
    std::fprintf(stderr,
                 "tutti: this process runs alone, as its place in the job is that of process %d, "
                 "which uses Tutti too; to hand a place over, unset %s\n",
                 static_cast<int>(parents.back().pid), mark_variable);
}

} // namespace tutti::detail
