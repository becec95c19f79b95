#include "collectives/engine/message_stage.hpp"
#include "collectives/providers/catalogue.hpp"

namespace tutti::detail {

void plan_flat(message_stage& stage, const config& values, const collective& call, route& way) {
  static constexpr std::array turning{algorithm_rule{collective_kind::allgather, algorithm::bruck}};
  const problem& task = call.shape.task;
  const recipe how = choose_recipe(task, !call.how.commutative() || must_reproduce(values, call),
                                   call.shape.any_first ? std::span<const algorithm_rule>{turning}
                                                        : std::span{values.algorithms});
  way.fragment_size = how.largest_fragment(task, values.bank_size.value());
  stage.add_leg(way, task, how);
}

} // namespace tutti::detail
