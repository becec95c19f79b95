#include "runtime/base/split_text.hpp"
#include "runtime/topology/topology.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <string_view>

namespace tutti::detail {

namespace {

enum class cgroup_version { v1, v2 };

/// The lines of a file, or none if it cannot be read.
std::vector<std::string> lines_of(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);)
    lines.push_back(line);
  return lines;
}

bool lists_cpu(std::string_view controllers) {
  return std::ranges::count(split_text(controllers, ','), "cpu") > 0;
}

/// A path from mountinfo, which writes a space as `\040`, without a slash at its end.
std::string mount_path(std::string_view field) {
  std::string path;
  for (std::size_t at = 0; at < field.size(); ++at) {
    int code = static_cast<unsigned char>(field[at]);
    if (code == '\\' && at + 3 < field.size()) {
      std::from_chars(field.data() + at + 1, field.data() + at + 4, code, 8);
      at += 3;
    }
    path += static_cast<char>(code);
  }
  return path == "/" ? "" : path;
}

/// The `index`th word of a file as a number, or 0 if it is none, as for "max".
double number_in(const std::string& path, std::size_t index = 0) {
  const auto lines = lines_of(path);
  const auto words = split_text(lines.empty() ? std::string_view{} : lines.front(), ' ');
  std::int64_t value = 0;
  if (index < words.size())
    std::from_chars(words[index].data(), words[index].data() + words[index].size(), value);
  return static_cast<double>(value);
}

std::optional<double> limit_of(const std::string& folder, cgroup_version version) {
  const bool v2 = version == cgroup_version::v2;
  const auto quota = number_in(folder + (v2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  if (quota <= 0)
    return {};
  const auto period =
      v2 ? number_in(folder + "/cpu.max", 1) : number_in(folder + "/cpu.cfs_period_us");
  if (period <= 0)
    return {};
  return quota / period;
}

/// This process's group in the hierarchy that has the CPU controller, from the lines
/// "id:controllers:path".
std::optional<std::string> own_group(const std::vector<std::string>& lines,
                                     cgroup_version version) {
  for (const auto& line : lines) {
    const auto fields = split_text(line, ':');
    if (fields.size() >= 3 &&
        (version == cgroup_version::v2 ? fields[1].empty() : lists_cpu(fields[1])))
      return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return {};
}

/// The path of `group` below a mount that shows the hierarchy from `top` down, as a container's
/// does. Nothing if the mount shows other groups only.
std::optional<std::string> below(const std::string& top, const std::string& group) {
  if (!(group + '/').starts_with(top + '/'))
    return {};
  const auto rest = group.substr(top.size());
  if ((rest + '/').starts_with("/../"))
    return {};
  return rest == "/" ? "" : rest;
}

} // namespace

std::optional<double> cpu_quota(const std::string& root) {
  const auto groups = lines_of(root + "/proc/self/cgroup");
  std::optional<double> tightest;
  for (const auto& line : lines_of(root + "/proc/self/mountinfo")) {
    // id parent device top mount-point options [tags...] - type source type's-options
    const auto fields = split_text(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 4)
      continue;
    if (dash[1] != "cgroup2" && !(dash[1] == "cgroup" && lists_cpu(dash[3])))
      continue;
    const auto version = dash[1] == "cgroup2" ? cgroup_version::v2 : cgroup_version::v1;
    const auto group = own_group(groups, version);
    auto path = group ? below(mount_path(fields[3]), *group) : std::nullopt;
    if (!path)
      continue;
    // The limits of all the groups above ours hold too.
    for (const auto mount = root + mount_path(fields[4]);; path->erase(path->rfind('/'))) {
      if (const auto limit = limit_of(mount + *path, version))
        tightest = std::min(*limit, tightest.value_or(*limit));
      if (path->empty())
        break;
    }
  }
  return tightest;
}

} // namespace tutti::detail
