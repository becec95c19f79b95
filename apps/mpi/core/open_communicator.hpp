#pragma once

#include <tutti/communicator.hpp>

namespace tutti::detail::mpi {

/// Lists a communicator, for as long as this lives, among those that `MPI_Finalize` abstains from.
class open_communicator {
public:
  explicit open_communicator(const communicator& ranks);
  open_communicator(const open_communicator&) = delete;
  ~open_communicator();

  /// Whoever waits for this rank on any of them finds it gone, while the requests live.
  static std::vector<request<void>> abstain_from_all_but(const communicator& kept);

private:
  const communicator& ranks_;
};

} // namespace tutti::detail::mpi
