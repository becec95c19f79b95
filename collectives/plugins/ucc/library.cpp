#include "collectives/plugins/ucc/library.hpp"

#include <ucp/api/ucp.h>

extern "C" {
#include <ucs/debug/log_def.h>
}

#include <cstdio>
#include <cstdlib>

#include <dlfcn.h>

namespace tutti::detail::ucc {

namespace {

using log_line = std::array<char, 256>;

log_line& first_logged() {
  thread_local log_line line{};
  return line;
}

[[gnu::format(printf, 6, 0)]] ucs_log_func_rc_t
keep_instead_of_printing(const char*, unsigned, const char*, ucs_log_level_t level,
                         const ucs_log_component_config_t*, const char* format, va_list arguments) {
  if (level == UCS_LOG_LEVEL_FATAL)
    return UCS_LOG_FUNC_RC_CONTINUE;
  if (log_line& line = first_logged(); level == UCS_LOG_LEVEL_ERROR && line[0] == '\0')
    std::vsnprintf(line.data(), line.size(), format, arguments);
  return UCS_LOG_FUNC_RC_STOP;
}

/// One of UCC's functions that have no public header, or null.
void* find_in_ucc(const char* name) {
  Dl_info file{};
  void* const loaded = ::dladdr(reinterpret_cast<void*>(&ucc_init_version), &file) != 0
                           ? ::dlopen(file.dli_fname, RTLD_NOW | RTLD_NOLOAD)
                           : nullptr;
  return loaded != nullptr ? ::dlsym(loaded, name) : nullptr;
}

// UCC prints to stdout. Its logger is a copy of UCX's.
void quieten_ucc() {
  if (void* const push = find_in_ucc("ucc_log_push_handler");
      push != nullptr && std::getenv("UCC_LOG_LEVEL") == nullptr)
    reinterpret_cast<decltype(&ucs_log_push_handler)>(push)(keep_instead_of_printing);
}

offload_result<ucc_lib_h> start_library() {
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  ucp_get_version(&major, &minor, &patch);
  if (UCP_VERSION(major, minor) < UCP_API_VERSION)
    return tl::unexpected{std::string{"this process has loaded UCX "} + ucp_get_version_string() +
                          ", which is older than UCC's"};

  ucc_lib_config_h settings = nullptr;
  if (const auto status = ucc_lib_config_read(nullptr, nullptr, &settings); status != UCC_OK)
    return refusal("ucc_lib_config_read", status);
  // Only now: UCC installs its default log handler in its first call, and the last handler wins.
  quieten_ucc();
  // Different groups run on different threads, and each group moves between threads.
  const ucc_lib_params_t wanted{.mask = UCC_LIB_PARAM_FIELD_THREAD_MODE,
                                .thread_mode = UCC_THREAD_MULTIPLE};
  ucc_lib_h made = nullptr;
  const auto status = ucc_init(&wanted, settings, &made);
  ucc_lib_config_release(settings);
  if (status != UCC_OK)
    return refusal("ucc_init", status);
  ucc_lib_attr_t given{.mask = UCC_LIB_ATTR_FIELD_THREAD_MODE};
  if (ucc_lib_get_attr(made, &given) != UCC_OK || given.thread_mode != UCC_THREAD_MULTIPLE)
    return tl::unexpected{std::string{"this UCC is not thread-safe"}};
  return made;
}

} // namespace

const offload_result<ucc_lib_h>& library() {
  static const auto& only = *new offload_result<ucc_lib_h>{start_library()};
  return only;
}

// UCC tells this only in the text that it has for its log, which ends in "; LAYERS, team_id N".
std::string layers_of(ucc_coll_req_h request) {
  std::array<char, 512> line{};
  if (void* const describe = find_in_ucc("ucc_coll_str"))
    reinterpret_cast<void (*)(const void*, char*, std::size_t, int)>(describe)(
        request, line.data(), line.size() / 2, UCS_LOG_LEVEL_INFO);
  const std::string_view text = line.data();
  const auto start = text.rfind("; ");
  const auto end = text.rfind(", team_id");
  return start < end && end != text.npos ? std::string{text.substr(start + 2, end - start - 2)}
                                         : "unknown";
}

bool has_logged_error() {
  return first_logged()[0] != '\0';
}

void forget_errors() {
  first_logged()[0] = '\0';
}

tl::unexpected<std::string> refusal(const char* step, ucc_status_t status) {
  auto text = std::string{step} + ": " + ucc_status_string(status);
  if (const auto line = std::exchange(first_logged(), {}); line[0] != '\0')
    text.append(" (").append(line.data()).append(")");
  return tl::unexpected{std::move(text)};
}

} // namespace tutti::detail::ucc
