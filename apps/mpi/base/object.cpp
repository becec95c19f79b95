#include "apps/mpi/base/object.hpp"

#include "apps/mpi/base/process_state.hpp"

#include <map>

namespace tutti::detail::mpi {

namespace {

/// The integers of `MPI_Comm_toint` and its relatives. An address keeps its integer, whichever
/// object comes to be there.
struct numbered_handles {
  static constexpr int first = 4096;

  std::map<void*, int> numbers;
  std::vector<void*> handles;
};

int to_integer(void* handle) {
  if (number_of(handle) < numbered_handles::first)
    return static_cast<int>(number_of(handle));
  const std::scoped_lock lock{global_mutex};
  auto& [numbers, handles] = never_destroyed<numbered_handles>();
  const auto [entry, added] =
      numbers.emplace(handle, numbered_handles::first + static_cast<int>(handles.size()));
  if (added)
    handles.push_back(handle);
  return entry->second;
}

template <class Handle>
Handle from_integer(int number) {
  if (number >= 0 && std::cmp_less(number, predefined_objects.size()))
    return reinterpret_cast<Handle>(static_cast<std::uintptr_t>(number));
  const std::scoped_lock lock{global_mutex};
  const auto& handles = never_destroyed<numbered_handles>().handles;
  const auto index = static_cast<std::size_t>(number) - numbered_handles::first;
  return index < handles.size() ? static_cast<Handle>(handles[index]) : nullptr;
}

namespace calls {

constexpr auto comm_toint = to_integer;
constexpr auto comm_fromint = from_integer<MPI_Comm>;
constexpr auto errhandler_toint = to_integer;
constexpr auto errhandler_fromint = from_integer<MPI_Errhandler>;
constexpr auto file_toint = to_integer;
constexpr auto file_fromint = from_integer<MPI_File>;
constexpr auto group_toint = to_integer;
constexpr auto group_fromint = from_integer<MPI_Group>;
constexpr auto info_toint = to_integer;
constexpr auto info_fromint = from_integer<MPI_Info>;
constexpr auto message_toint = to_integer;
constexpr auto message_fromint = from_integer<MPI_Message>;
constexpr auto op_toint = to_integer;
constexpr auto op_fromint = from_integer<MPI_Op>;
constexpr auto request_toint = to_integer;
constexpr auto request_fromint = from_integer<MPI_Request>;
constexpr auto session_toint = to_integer;
constexpr auto session_fromint = from_integer<MPI_Session>;
constexpr auto type_toint = to_integer;
constexpr auto type_fromint = from_integer<MPI_Datatype>;
constexpr auto win_toint = to_integer;
constexpr auto win_fromint = from_integer<MPI_Win>;

} // namespace calls

} // namespace

void predefine(void* handle, object* made) {
  made->handle = handle;
  made->shared = sharing::nobody;
  predefined_objects[number_of(handle)] = made;
}

void fail_handle(object_kind wanted) {
  constexpr std::array<std::pair<int, const char*>, 10> kinds{
      {{MPI_ERR_COMM, "communicator"},
       {MPI_ERR_GROUP, "group"},
       {MPI_ERR_TYPE, "datatype"},
       {MPI_ERR_OP, "operation"},
       {MPI_ERR_INFO, "info"},
       {MPI_ERR_ERRHANDLER, "error handler"},
       {MPI_ERR_ARG, "message"},
       {MPI_ERR_WIN, "window"},
       {MPI_ERR_FILE, "file"},
       {MPI_ERR_SESSION, "session"}}};
  if (wanted == object_kind::comm || wanted == object_kind::type)
    running_node();
  const auto [code, name] = kinds[static_cast<std::size_t>(wanted)];
  fail(code, "the {} is null, or is something else", name);
}

} // namespace tutti::detail::mpi

#include "object.entries"
