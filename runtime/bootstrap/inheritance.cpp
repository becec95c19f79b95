// A rank's child inherits the variables that gave its parent a place in a job. So a process that
// uses Tutti leaves a mark with a digest of them, and a descendant that finds the same variables
// knows that they are not meant for it. A wrapper such as a shell leaves no mark.
//
// The mark is a variable from the moment that the library is loaded. A child may be given an older
// copy of the environment, so once a node has started it is also the name of a mapping, which
// descendants find through /proc.

#include "runtime/base/os.hpp"
#include "runtime/bootstrap/bootstrap.hpp"
#include "runtime/bootstrap/variables.hpp"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <span>
#include <sstream>

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {
namespace {

constexpr auto mark_variable = "_TUTTI_RANK_HOLDER";
constexpr std::string_view mark_mapping = "tutti-rank-holder ";

/// Deeper trees of processes than this are not searched.
constexpr int most_ancestors = 32;

std::string_view environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// One way in which the environment can name a place.
struct place_digest {
  /// 0 if none of its variables is set.
  std::uint64_t variables = 0;
  /// The inode of the launcher's socket, whose number may be the same in an inner job.
  std::uint64_t socket = 0;

  static place_digest of(std::span<const char* const> names, const char* descriptor = nullptr) {
    std::string text;
    for (const char* name : names)
      if (const auto value = environment_value(name); !value.empty())
        text.append(name).append("=").append(value).push_back('\0');
    place_digest made{text.empty() ? 0 : std::hash<std::string>{}(text)};
    const char* number = descriptor != nullptr ? std::getenv(descriptor) : nullptr;
    if (struct stat file{};
        number != nullptr && ::fstat(std::atoi(number), &file) == 0 && S_ISSOCK(file.st_mode))
      made.socket = file.st_ino;
    return made;
  }

  /// The socket may have been closed on the way.
  bool comes_from(const place_digest& parent) const {
    return variables != 0 && variables == parent.variables &&
           (socket == 0 || socket == parent.socket);
  }
};

struct holder_mark {
  std::uint64_t pid = 0;
  bool started = false;
  place_digest own_launcher;
  place_digest other_launcher;
  place_digest address;

  static holder_mark of_this_process() {
    std::vector<const char*> others{protocol_variables.begin(), protocol_variables.end()};
    for (const auto& each : launcher_signs)
      others.push_back(each.variable);
    std::vector<const char*> meeting{"TUTTI_ADDRESS", "TUTTI_RANK", "TUTTI_SIZE", "MASTER_ADDR",
                                     "MASTER_PORT",   "WORLD_SIZE", "RANK"};
    if (environment_value("TUTTI_ADDRESS").empty())
      meeting.push_back("TUTTI_CONFIG");
    return {static_cast<std::uint64_t>(::getpid()), false,
            place_digest::of(std::array{"TUTTI_LAUNCHER_FD"}, "TUTTI_LAUNCHER_FD"),
            place_digest::of(others, "PMI_FD"), place_digest::of(meeting)};
  }

  bool names_a_place() const {
    return (own_launcher.variables | other_launcher.variables | address.variables) != 0;
  }

  /// Always of one length, so that it can be changed in place.
  std::string encode() const {
    return fmt::format("{:010} {:d} {:020} {:020} {:020} {:020} {:020}", pid, started,
                       own_launcher.variables, own_launcher.socket, other_launcher.variables,
                       other_launcher.socket, address.variables);
  }

  static std::optional<holder_mark> decode(std::string_view text) {
    holder_mark made;
    if (std::istringstream{std::string{text}} >> made.pid >> made.started >>
        made.own_launcher.variables >> made.own_launcher.socket >> made.other_launcher.variables >>
        made.other_launcher.socket >> made.address.variables)
      return made;
    return {};
  }
};

/// Which of the ways to name a place are a parent's.
struct inheritance {
  void add(const holder_mark& ours, const holder_mark& parent) {
    own_launcher |= ours.own_launcher.comes_from(parent.own_launcher);
    other_launcher |= ours.other_launcher.comes_from(parent.other_launcher);
    address |= ours.address.comes_from(parent.address);
  }

  bool own_launcher = false;
  bool other_launcher = false;
  bool address = false;
};

/// The variable's value, if this program has set it. It lives as long as the environment does.
char* own_mark = nullptr;

/// The last process of this program, forks included, that has taken a place.
std::atomic<pid_t> place_taker = 0;

// Later, another thread might be reading the environment.
[[gnu::constructor]] void mark_environment() {
  // A preloaded library is in the wrappers too.
  const auto preloaded = environment_value("LD_PRELOAD");
  if (preloaded.find("libtutti") != preloaded.npos || preloaded.find("libmpi") != preloaded.npos)
    return;
  const auto ours = holder_mark::of_this_process();
  if (!ours.names_a_place())
    return;
  if (const auto parent = holder_mark::decode(environment_value(mark_variable));
      parent && parent->pid != ours.pid) {
    inheritance taken;
    taken.add(ours, *parent);
    // The parent's mark goes on to our own children, unless a launcher has given us a new place.
    if ((taken.own_launcher || taken.other_launcher || taken.address) &&
        (taken.own_launcher || ours.own_launcher.variables == 0))
      return;
  }
  if (::setenv(mark_variable, ours.encode().c_str(), 1) == 0)
    own_mark = std::getenv(mark_variable);
}

void mark_start(holder_mark ours) {
  if (place_taker.exchange(::getpid()) == ::getpid())
    return;
  ours.started = true;
  const auto text = ours.encode();
  if (own_mark != nullptr && own_mark == std::getenv(mark_variable))
    text.copy(own_mark, text.size());
  if (const unique_fd file{::memfd_create((std::string{mark_mapping} + text).c_str(), MFD_CLOEXEC)})
    static_cast<void>(::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.get(), 0));
}

int parent_in_proc(const std::string& process) {
  std::string line;
  std::getline(std::ifstream{"/proc/" + process + "/stat"}, line, '\0');
  char state = 0;
  int parent = 0;
  // The name before it may hold anything, brackets too.
  std::istringstream{line.substr(line.rfind(')') + 1)} >> state >> parent;
  return parent;
}

std::vector<holder_mark> marks_of_ancestors() {
  std::vector<holder_mark> found;
  int pid = parent_in_proc("self");
  for (int depth = 0; pid > 0 && depth < most_ancestors; ++depth) {
    std::ifstream maps{fmt::format("/proc/{}/maps", pid)};
    for (std::string line; std::getline(maps, line);)
      if (const auto start = line.find(mark_mapping); start != line.npos)
        if (const auto mark = holder_mark::decode(line.substr(start + mark_mapping.size())))
          found.push_back(*mark);
    pid = parent_in_proc(std::to_string(pid));
  }
  return found;
}

/// Whether the program has left the place as its environment names it.
bool place_is_from_environment(const config& values) {
  const auto given = settings::from_environment();
  if (!given)
    return false;
  const config& read = config::of(*given);
  return read.address == values.address && read.rank == values.rank && read.size == values.size;
}

/// Returns whether that leaves the process alone, where it had a place before.
bool disinherit(const inheritance& taken, config& values) {
  const auto has_place = [&] {
    return values.launcher_fd >= 0 || !values.launcher_variables.empty() || !values.address.empty();
  };
  const bool had_place = has_place();
  const bool lost_address =
      taken.address && !values.address.empty() && place_is_from_environment(values);
  const bool lost_launcher = taken.own_launcher && values.launcher_fd >= 0;
  if (lost_address)
    values.address.clear();
  if (lost_launcher)
    values.launcher_fd = values.trace_fd = -1;
  if (taken.other_launcher)
    values.launcher_variables.clear();
  if (!had_place || has_place()) {
    // A launcher that the parent has started gives the rank and the size anew.
    if (lost_launcher && values.address.empty())
      std::tie(values.rank, values.size) = std::pair{0, 1};
    return false;
  }
  values.rank = 0;
  values.size = 1;
  return true;
}

} // namespace

void leave_parents_place(config& values) {
  const auto ours = holder_mark::of_this_process();
  if (!ours.names_a_place())
    return;
  const pid_t taker = place_taker;
  std::vector<holder_mark> parents = taker == 0 ? marks_of_ancestors() : std::vector<holder_mark>{};
  // A fork keeps the place of a program that has yet to start a node, as a daemon must.
  if (taker != 0 && taker != ::getpid())
    parents.emplace_back(ours).started = true;
  if (const auto mark = holder_mark::decode(environment_value(mark_variable));
      mark && own_mark == nullptr && mark->pid != ours.pid)
    parents.push_back(*mark);

  inheritance taken;
  for (const holder_mark& each : parents)
    taken.add(ours, each);
  const bool told = environment_value("TUTTI_LAUNCHER") == "none" && values.address.empty();
  taken.own_launcher |= told;
  taken.other_launcher |= told;
  if (!disinherit(taken, values))
    return mark_start(ours);
  if (parents.empty())
    return;
  // With the job's secret it would listen, perhaps on its parent's port.
  values.secret.clear();
  values.secret_file.clear();
  // That parent may have meant to hand its place over.
  if (!told && std::ranges::none_of(parents, &holder_mark::started))
    std::fprintf(stderr,
                 "tutti: this process runs alone, as its place in the job is that of process %d, "
                 "which uses Tutti too; to hand a place over, unset %s\n",
                 static_cast<int>(parents.back().pid), mark_variable);
}

} // namespace tutti::detail
