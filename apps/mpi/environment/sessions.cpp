// Sessions and their process sets.

#include "apps/mpi/base/info.hpp"
#include "apps/mpi/environment/shared_node.hpp"
#include "apps/mpi/point_to_point/buffered_send.hpp"
#include "apps/mpi/requests/request.hpp"

#include <numeric>

#include <strings.h>

namespace tutti::detail::mpi {

namespace {

constexpr std::array process_sets{"mpi://WORLD", "mpi://SELF"};

members members_in(MPI_Session session, const char* set) {
  session_of(session);
  const communicator& world = *this_process().world;
  if (::strcasecmp(&pointee(set), process_sets[1]) == 0)
    return {world.rank().value()};
  if (::strcasecmp(set, process_sets[0]) != 0)
    fail(MPI_ERR_ARG, "there is no process set '{}', only {} and {}", set, process_sets[0],
         process_sets[1]);
  members all(world.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

const char* name_of_level(int level) {
  return level >= MPI_THREAD_MULTIPLE     ? "MPI_THREAD_MULTIPLE"
         : level >= MPI_THREAD_SERIALIZED ? "MPI_THREAD_SERIALIZED"
         : level >= MPI_THREAD_FUNNELED   ? "MPI_THREAD_FUNNELED"
                                          : "MPI_THREAD_SINGLE";
}

namespace calls {

void session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session* into) {
  raising_to(handler, object_kind::session, [&] {
    check_info(info);
    pointee(into) = MPI_SESSION_NULL;
    auto made = make<session_object>();
    made->set_handler(handler);
    open_session();
    return_handle(into, made);
  });
}

void session_finalize(MPI_Session* handle) {
  const session_object& session = session_of(pointee(handle));
  close_send_buffer(&session);
  end_freed_requests(&session, [] {});
  take_handle<session_object>(handle, MPI_SESSION_NULL);
  close_session();
}

void session_get_info(MPI_Session session, MPI_Info* into) {
  session_of(session);
  return_handle(into, make<info_object>(info_object::pairs{
                          {"thread_level", name_of_level(this_process().thread_level)},
                          {"mpi_memory_alloc_kinds", "mpi,system"}}));
}

void session_get_num_psets(MPI_Session session, MPI_Info info, int* count) {
  session_of(session);
  check_info(info);
  store_count(count, std::ssize(process_sets));
}

void session_get_nth_pset(MPI_Session session, MPI_Info info, int index, int* length, char* into) {
  session_of(session);
  check_info(info);
  if (static_cast<std::size_t>(index) >= process_sets.size())
    fail(MPI_ERR_ARG, "there are {} process sets, and none at {}", process_sets.size(), index);
  const std::string_view name = process_sets[index];
  if (pointee(length) > 0)
    store_text(into, *length, name);
  store_count(length, std::ssize(name) + 1);
}

void session_get_pset_info(MPI_Session session, const char* set, MPI_Info* into) {
  return_handle(into, make<info_object>(info_object::pairs{
                          {"mpi_size", std::to_string(members_in(session, set).size())}}));
}

void group_from_session_pset(MPI_Session session, const char* set, MPI_Group* into) {
  return_group(into, members_in(session, set), &session_of(session));
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "sessions.entries"
