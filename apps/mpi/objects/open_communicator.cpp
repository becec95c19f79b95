#include "apps/mpi/core/open_communicator.hpp"

#include "apps/mpi/core/object.hpp"

#include <set>

namespace tutti::detail::mpi {

namespace {

struct open_communicators {
  std::mutex guard;
  std::set<const communicator*> all;
};

} // namespace

open_communicator::open_communicator(const communicator& ranks) : ranks_(ranks) {
  auto& [guard, all] = lasting<open_communicators>();
  const std::scoped_lock lock{guard};
  all.insert(&ranks_);
}

open_communicator::~open_communicator() {
  auto& [guard, all] = lasting<open_communicators>();
  const std::scoped_lock lock{guard};
  all.erase(&ranks_);
}

std::vector<request<void>> open_communicator::abstain_from_all_but(const communicator& kept) {
  auto& [guard, all] = lasting<open_communicators>();
  const std::scoped_lock lock{guard};
  std::vector<request<void>> abstentions;
  for (const communicator* each : all)
    if (each != &kept)
      abstentions.push_back(each->abstain());
  return abstentions;
}

} // namespace tutti::detail::mpi
