#pragma once

#include "remote/test_actors.hpp"

#include <thread>

namespace tutti::test {

/// A message that knows which thread has deserialised it.
struct witness {
  std::int32_t unused = 0;
  std::thread::id loaded_by;
};

#if TUTTI_CAF_1
template <class Inspector>
bool inspect(Inspector& f, witness& x) {
  if constexpr (Inspector::is_loading)
    x.loaded_by = std::this_thread::get_id();
  return f.apply(x.unused);
}
#else
template <class Inspector>
typename Inspector::result_type inspect(Inspector& f, witness& x) {
  if constexpr (Inspector::writes_state)
    x.loaded_by = std::this_thread::get_id();
  return f(x.unused);
}
#endif

} // namespace tutti::test

CAF_BEGIN_TYPE_ID_BLOCK(witness, caf::first_custom_type_id + 20)
CAF_ADD_TYPE_ID(witness, (tutti::test::witness))
CAF_END_TYPE_ID_BLOCK(witness)
