#pragma once

#include "apps/mpi/base/object.hpp"

namespace tutti::detail::mpi {

/// The object behind an `MPI_Info`. `global_mutex` guards its entries.
struct info_object final : object {
  static constexpr object_kind own_kind = object_kind::info;
  using handle_type = MPI_Info;
  using pairs = std::vector<std::pair<std::string, std::string>>;

  explicit info_object(pairs given = {}) : object(own_kind), entries(std::move(given)) {}

  pairs entries;
};

/// The value of `key`, if `info` has it. `info` may be `MPI_INFO_NULL`.
std::optional<std::string> hint(MPI_Info info, std::string_view key);

/// Fails unless `info` is an info object or `MPI_INFO_NULL`.
inline void check_info(MPI_Info info) {
  hint(info, {});
}

} // namespace tutti::detail::mpi
