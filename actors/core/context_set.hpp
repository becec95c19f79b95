#pragma once

#include "actors/core/envelope.hpp"

#include <boost/icl/interval_set.hpp>

namespace tutti::detail {

/// A set of contexts. It is kept as runs, so that its size follows the contexts that are not in it.
class context_set {
public:
  bool contains(context_id context) const {
    return boost::icl::contains(runs_, static_cast<std::uint64_t>(context));
  }

  void insert(context_id context) { runs_.add(static_cast<std::uint64_t>(context)); }

private:
  boost::icl::interval_set<std::uint64_t> runs_;
};

} // namespace tutti::detail
