// The call `tutti::recall`. The endpoint keeps the operation in its `recall_queue`.

#include "actors/core/node_context.hpp"

namespace tutti::detail {

request_base request_base::recall() const {
  if (!valid())
    return {};
  auto* op = new operation{node(), operation_kind::recall, traffic::user, {}};
  op->owner = std::make_unique<holder_of<bool>>(false);
  const operation* send = has_state() ? &operation_of(state()) : nullptr;
  if (send == nullptr || progress() != request_state::phase::succeeded ||
      send->kind > operation_kind::synchronous_send || send->traffic_class != traffic::user) {
    op->fail(error{errc::invalid_argument, "recall", "the request is no send that has succeeded"});
  } else if ((send->word & serial_bits) == 0) {
    op->succeed();
  } else {
    op->address = send->address;
    op->word = send->word;
  }
  return node().start(op, {});
}

} // namespace tutti::detail
