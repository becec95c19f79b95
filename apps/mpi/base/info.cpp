#include "apps/mpi/base/info.hpp"

#include <algorithm>

namespace tutti::detail::mpi {

namespace {

// A program may use it before `MPI_Init`, even from the constructors of its globals.
[[gnu::constructor]] void predefine_info_env() {
  predefine(MPI_INFO_ENV, new info_object);
}

info_object::pairs& entries_of(MPI_Info info) {
  return object_of<info_object>(info).entries;
}

std::string_view checked_key(const char* key) {
  const std::string_view text = key != nullptr ? key : "";
  if (text.empty() || text.size() >= MPI_MAX_INFO_KEY)
    fail(MPI_ERR_INFO_KEY, "a key has 1 to {} characters", MPI_MAX_INFO_KEY - 1);
  return text;
}

auto find_entry(info_object::pairs& entries, std::string_view key) {
  return std::ranges::find(entries, key, &info_object::pairs::value_type::first);
}

std::optional<std::string> look_up(MPI_Info info, const char* key, int* flag) {
  entries_of(info);
  auto value = hint(info, checked_key(key));
  pointee(flag) = value.has_value();
  return value;
}

namespace calls {

void info_create(MPI_Info* into) {
  return_handle(into, make<info_object>());
}

void info_dup(MPI_Info info, MPI_Info* into) {
  const std::scoped_lock lock{global_mutex};
  return_handle(into, make<info_object>(entries_of(info)));
}

void info_free(MPI_Info* info) {
  if (pointee(info) == MPI_INFO_ENV)
    fail(MPI_ERR_INFO, "MPI_INFO_ENV cannot be freed");
  take_handle<info_object>(info, MPI_INFO_NULL);
}

void info_set(MPI_Info info, const char* key, const char* value) {
  auto& entries = entries_of(info);
  if (value == nullptr || std::string_view{value}.size() >= MPI_MAX_INFO_VAL)
    fail(MPI_ERR_INFO_VALUE, "a value has at most {} characters", MPI_MAX_INFO_VAL - 1);
  const std::scoped_lock lock{global_mutex};
  if (const auto found = find_entry(entries, checked_key(key)); found != entries.end())
    found->second = value;
  else
    entries.emplace_back(key, value);
}

void info_create_env(int argc, char** argv, MPI_Info* into) {
  info_create(into);
  if (argc > 0 && argv != nullptr)
    info_set(*into, "command", argv[0]);
}

void info_delete(MPI_Info info, const char* key) {
  auto& entries = entries_of(info);
  const std::scoped_lock lock{global_mutex};
  const auto found = find_entry(entries, checked_key(key));
  if (found == entries.end())
    fail(MPI_ERR_INFO_NOKEY, "the info has no key '{}'", key);
  entries.erase(found);
}

void info_get(MPI_Info info, const char* key, int longest, char* into, int* flag) {
  if (longest < 0)
    fail(MPI_ERR_ARG, "the length is {}", longest);
  if (const auto value = look_up(info, key, flag))
    store_text(into, static_cast<std::size_t>(longest) + 1, *value);
}

void info_get_string(MPI_Info info, const char* key, int* capacity, char* into, int* flag) {
  if (const auto value = look_up(info, key, flag)) {
    if (pointee(capacity) > 0)
      store_text(into, *capacity, *value);
    *capacity = static_cast<int>(value->size()) + 1;
  }
}

void info_get_valuelen(MPI_Info info, const char* key, int* length, int* flag) {
  if (const auto value = look_up(info, key, flag))
    pointee(length) = static_cast<int>(value->size());
}

void info_get_nkeys(MPI_Info info, int* count) {
  const std::scoped_lock lock{global_mutex};
  pointee(count) = static_cast<int>(entries_of(info).size());
}

void info_get_nthkey(MPI_Info info, int index, char* key) {
  const std::scoped_lock lock{global_mutex};
  const auto& entries = entries_of(info);
  if (static_cast<std::size_t>(index) >= entries.size())
    fail(MPI_ERR_ARG, "the info has {} keys, and none at {}", entries.size(), index);
  store_text(key, MPI_MAX_INFO_KEY, entries[index].first);
}

} // namespace calls

} // namespace

std::optional<std::string> hint(MPI_Info info, std::string_view key) {
  if (info == MPI_INFO_NULL)
    return {};
  auto& entries = entries_of(info);
  const std::scoped_lock lock{global_mutex};
  const auto found = find_entry(entries, key);
  return found == entries.end() ? std::nullopt : std::optional{found->second};
}

} // namespace tutti::detail::mpi

#include "info.entries"
