#pragma once

// The actors and types of these tests. None of them knows of Tutti, but for its `buffer`.

#include <tutti/buffer.hpp>

#include <caf/all.hpp>

namespace tutti::test {

/// Has a little of everything that CAF can inspect.
struct record {
  std::string name;
  std::vector<double> values;
  std::map<std::string, std::int32_t> counts;
  std::vector<caf::actor> actors;
  buffer bulk;
  caf::message nested;

  friend bool operator==(const record& a, const record& b) {
    return std::tie(a.name, a.values, a.counts, a.actors, a.bulk) ==
               std::tie(b.name, b.values, b.counts, b.actors, b.bulk) &&
           to_string(a.nested) == to_string(b.nested);
  }
};

#if TUTTI_CAF_1
template <class Inspector>
bool inspect(Inspector& f, record& x) {
  return f.object(x).fields(f.field("name", x.name), f.field("values", x.values),
                            f.field("counts", x.counts), f.field("actors", x.actors),
                            f.field("bulk", x.bulk), f.field("nested", x.nested));
}

using adder = caf::typed_actor<caf::result<int>(caf::add_atom, int, int)>;
using calculator = adder::extend<caf::result<int>(caf::sub_atom, int, int)>;
#else
template <class Inspector>
typename Inspector::result_type inspect(Inspector& f, record& x) {
  return f(caf::meta::type_name("record"), x.name, x.values, x.counts, x.actors, x.bulk, x.nested);
}

using adder = caf::typed_actor<caf::replies_to<caf::add_atom, int, int>::with<int>>;
using calculator = adder::extend<caf::replies_to<caf::sub_atom, int, int>::with<int>>;
#endif

} // namespace tutti::test

CAF_BEGIN_TYPE_ID_BLOCK(test_actors, caf::first_custom_type_id)
CAF_ADD_TYPE_ID(test_actors, (tutti::test::record))
CAF_ADD_TYPE_ID(test_actors, (std::vector<int>))
CAF_ADD_TYPE_ID(test_actors, (tutti::test::calculator))
#if !TUTTI_CAF_1
CAF_ADD_TYPE_ID(test_actors, (caf::stream<int>))
#endif
CAF_END_TYPE_ID_BLOCK(test_actors)

namespace tutti::test {

/// Adds `bias` to every sum.
calculator::behavior_type make_calculator(int bias);

/// Does as it is told. A request that has no other answer gets `ok_atom`.
///
///   int, or (int, buffer)               notes the number
///   get_atom                            answers the numbers noted
///   (add_atom, a, b)                    answers the sum
///   record                              answers the record
///   (forward_atom, actor, message)      delegates the message
///   open_atom                           promises an int, until (close_atom, int)
///   ping_atom                           answers how many promises it has open
///   (put_atom, actor), receive_atom     keeps a handle; answers the one kept
///   (link_atom, actor), unlink_atom     links or unlinks
///   (idle_atom, actor)                  does nothing until that actor has answered open_atom
///   (publish_atom, actor, count, size)  sends numbers, each 1000th with a buffer, and then quits
///   (leave_atom, error)                 quits
///   delete_atom                         kills its process
class test_actor : public caf::event_based_actor {
public:
  explicit test_actor(caf::actor_config& config) : event_based_actor(config) {}

  caf::behavior make_behavior() override;

private:
  std::vector<int> noted_;
  std::vector<caf::response_promise> promises_;
  caf::actor kept_;
};

/// Registers the types, and "test_actor" and "calculator" for spawning.
void register_test_actors(caf::actor_system_config& config);

} // namespace tutti::test
