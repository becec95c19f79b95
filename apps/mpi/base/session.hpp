#pragma once

#include "apps/mpi/base/error_handlers.hpp"

namespace tutti::detail::mpi {

/// The object behind an `MPI_Session`. All sessions of a process share its node.
struct session_object final : error_owner {
  static constexpr object_kind own_kind = object_kind::session;
  using handle_type = MPI_Session;

  session_object() : error_owner(own_kind) {}
};

inline session_object& session_of(MPI_Session handle) {
  return object_of<session_object>(handle);
}

} // namespace tutti::detail::mpi
