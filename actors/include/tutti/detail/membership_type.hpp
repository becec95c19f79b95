#pragma once

// Lets a `membership_change` be a CAF message.

#include <tutti/detail/caf_version.hpp>
#include <tutti/membership.hpp>

#include <caf/fwd.hpp>
#include <caf/type_id.hpp>
#if !TUTTI_CAF_1
#include <caf/meta/load_callback.hpp>
#include <caf/meta/type_name.hpp>
#endif

namespace tutti {

/// Lets CAF save and load a `membership_change`.
template <class Inspector>
auto inspect(Inspector& f, membership_change& change) {
  auto what = static_cast<std::uint8_t>(change.what);
  std::int32_t rank = change.who.rank.value();
  std::uint32_t incarnation = change.who.incarnation;
  const auto store = [&] {
    change = {static_cast<membership_change::kind>(what), {rank, incarnation}};
  };
#if TUTTI_CAF_1
  return f.object(change)
      .on_load([&] { return store(), true; })
      .fields(f.field("what", what), f.field("rank", rank), f.field("incarnation", incarnation));
#else
  return f(caf::meta::type_name("membership_change"), what, rank, incarnation,
           caf::meta::load_callback([&] { return store(), caf::error{}; }));
#endif
}

} // namespace tutti

// The ID before that of `buffer`.
CAF_BEGIN_TYPE_ID_BLOCK(tutti_membership, caf::first_custom_type_id - 2)
CAF_ADD_TYPE_ID(tutti_membership, (tutti::membership_change))
CAF_END_TYPE_ID_BLOCK(tutti_membership)
