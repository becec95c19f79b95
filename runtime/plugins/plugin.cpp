#include "runtime/plugins/plugin.hpp"

#include "runtime/base/failure.hpp"
#include "runtime/plugins/library_guard.hpp"
#include "runtime/settings/config.hpp"

#include <tutti/algorithm_plugin.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include <dlfcn.h>
#include <link.h>

namespace tutti::detail {

namespace {

namespace fs = std::filesystem;

/// The folder of the program or shared library that this code is in.
fs::path own_folder() {
  static const char anchor = 0;
  Dl_info ignored;
  link_map* object = nullptr;
  ::dladdr1(&anchor, &ignored, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool in_library = object != nullptr && object->l_name[0] != '\0';
  std::error_code unreadable;
  return fs::canonical(in_library ? object->l_name : "/proc/self/exe", unreadable).parent_path();
}

std::vector<std::string> plugin_folders(const config& values) {
  std::vector<std::string> folders;
  if (const auto here = own_folder(); !here.empty())
    folders = {here / "tutti", here.parent_path() / TUTTI_PLUGIN_SUBFOLDER};
#ifdef TUTTI_PLUGIN_FOLDER
  folders.emplace_back(TUTTI_PLUGIN_FOLDER);
#endif
  if (!values.plugin_path.empty())
    folders.insert(folders.begin(), values.plugin_path);
  return folders;
}

} // namespace

result<std::string> find_plugin(std::string_view name, const config& values) {
  const auto file = fmt::format("tutti_{}.so", name);
  const auto folders = plugin_folders(values);
  std::error_code unreadable;
  for (const fs::path folder : folders)
    if (fs::exists(folder / file, unreadable))
      return (folder / file).string();
  return failure(errc::not_found, "find the plug-in",
                 fmt::format("no {} in {}", file, fmt::join(folders, " or ")));
}

// Nothing is unloaded: these libraries leave threads and exit handlers behind.
result<const void*> load_plugin_file(const std::string& path, std::string_view kind, int revision) {
  const auto refuse = [](errc code, std::string cause) {
    return failure(code, "load the plug-in", std::move(cause));
  };
  const library_guard guard;
  void* const handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr)
    return refuse(errc::system_error, ::dlerror());
  const auto* stamp = static_cast<const plugin::stamp*>(::dlsym(handle, "tutti_plugin"));
  if (stamp == nullptr)
    return refuse(errc::incompatible, path + " is not a plug-in of Tutti");
  if (stamp->kind != kind || stamp->revision != revision)
    return refuse(
        errc::incompatible,
        fmt::format("{} has the interface '{}' in revision {}, and not '{}' in revision {}", path,
                    stamp->kind, stamp->revision, kind, revision));
  return stamp->table;
}

result<void> load_algorithms(config& values) {
  for (algorithm_rule& rule : values.algorithms) {
    if (rule.choice != algorithm::of_plugin)
      continue;
    const auto table = load_plugin<plugin::algorithms>(rule.plugin_name.data(), values);
    if (!table)
      return failure(errc::invalid_setting, "load an algorithm",
                     std::string{table.error().cause()});
    const auto offered = (*table)->offered;
    const auto found =
        std::ranges::find(offered, name_of(rule.kind), &plugin::algorithm::collective);
    if (found == offered.end())
      return failure(errc::invalid_setting, "load an algorithm",
                     fmt::format("the plug-in {} has none for {}", rule.plugin_name.data(),
                                 name_of(rule.kind)));
    rule.loaded = &*found;
  }
  return {};
}

} // namespace tutti::detail
