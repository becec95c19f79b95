#include "actors/windows/access.hpp"

#include "actors/core/node_context.hpp"
#include "actors/core/region_reduce.hpp"
#include "actors/windows/atomic_kernel.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr std::size_t updated_at_once = 4 << 10;

/// The user's buffers may have layouts, so their bytes pass through two buffers on the stack.
void update_mapped(const access_plan& plan, std::byte* base, std::uint64_t position,
                   std::uint64_t length) {
  const auto kernel = atomic_kernel::of(plan.how);
  const std::size_t sent_per_byte = atomic_kernel::operands_per_byte(plan.how);
  const std::size_t most = updated_at_once / plan.how.element_size * plan.how.element_size;
  std::array<std::byte, 2 * updated_at_once> operands;
  std::array<std::byte, updated_at_once> before;
  for (const auto end = position + length; position < end; position += most) {
    const std::size_t size = std::min(most, end - position);
    plan.outgoing.read(position * sent_per_byte, {operands.data(), size * sent_per_byte});
    std::size_t at = 0;
    plan.for_each_run(position, size, [&](std::uint64_t offset, std::uint64_t run) {
      kernel->apply(base + offset, run, operands.data() + at * sent_per_byte,
                    plan.answered() ? before.data() + at : nullptr, true);
      at += run;
      return true;
    });
    if (plan.answered())
      plan.incoming.write(position, {before.data(), size});
  }
}

} // namespace

fault beyond_the_window(const byte_range& wanted, std::uint64_t window_size) {
  return {errc::out_of_bounds, fmt::format("{} bytes at offset {} do not fit a window of {}",
                                           wanted.length, wanted.offset, window_size)};
}

access_plan access_plan::of(const operation& op) {
  if (op.kind == operation_kind::window_access)
    return static_cast<const window_access&>(op).plan;
  const bool reads = op.kind == operation_kind::get;
  return {.step = reads ? window_step::read : window_step::write,
          .offset = op.word,
          .size = op.data.size,
          .outgoing = reads ? region{} : op.data,
          .incoming = reads ? op.data : region{},
          .synchronous = op.kind == operation_kind::synchronous_put};
}

void access_plan::apply(std::byte* base, std::uint64_t position, std::uint64_t length) const {
  if (atomic())
    return update_mapped(*this, base, position, length);
  const auto target = region{base + offset, size, shape}.slice(position, length);
  if (answered())
    copy_region(incoming.slice(position, length), target);
  else
    copy_region(target, outgoing.slice(position, length));
}

window_access::window_access(node_context& context, process_id peer, window_step step)
    : operation(context, operation_kind::window_access, traffic::user, {.peer = peer}),
      plan{.step = step} {}

std::string window_access::describe() const {
  const char* verb = plan.mapping != nullptr ? "map the memory of"
                     : plan.atomic()         ? "atomic access to"
                     : plan.answered()       ? "get from"
                                             : "put to";
  return fmt::format("{} {}", verb,
                     address.peer != stranger ? node->peers().describe(address.peer) : "a window");
}

region window_access::take_into(untyped_buffer& given, layout& store) {
  const region taken = given.shape != nullptr && !ended()
                           ? shaped_region(given, store)
                           : region{given.bytes.data(), given.bytes.size()};
  if (!given.owner)
    data.size += taken.size;
  other_owner_ = std::exchange(owner, std::move(given.owner));
  return taken;
}

void window_access::copy_operands(byte_view operands) {
  std::ranges::copy(operands, operands_.begin());
  plan.outgoing = {operands_.data(), operands.size()};
}

void window_access::set_place(std::uint64_t offset, const layout* shape,
                              std::uint64_t window_size) {
  if (ended())
    return;
  plan.size = plan.answered() ? plan.incoming.size : plan.outgoing.size;
  if (plan.how.is(update_kind::no_op))
    plan.outgoing = {};
  if (plan.atomic() && plan.outgoing.size != plan.size * atomic_kernel::operands_per_byte(plan.how))
    return fail(
        {errc::invalid_argument, fmt::format("the operands have {} bytes, and the result {}",
                                             plan.outgoing.size, plan.size)});
  if (shape != nullptr)
    set_layout(offset, *shape, window_size);
  else if (byte_range{offset, plan.size}.within(window_size))
    plan.offset = offset;
  else
    fail(beyond_the_window({offset, plan.size}, window_size));
  if (plan.atomic() && !ended())
    check_elements();
}

void window_access::set_layout(std::uint64_t offset, const layout& shape,
                               std::uint64_t window_size) {
  if (shape.size().value() != plan.size)
    return fail({errc::invalid_argument,
                 fmt::format("the window's layout selects {} bytes, and the buffer has {}",
                             shape.size().value(), plan.size)});
  if (offset > window_size)
    return fail(beyond_the_window({offset, plan.size}, window_size));
  target_shape_ = layout::structure({{static_cast<std::ptrdiff_t>(offset), shape}});
  if (const auto why = misfit(target_shape_, window_size))
    return fail({errc::out_of_bounds, "the place is not within the window: " + *why});
  if (const auto start = contiguous_start(target_shape_))
    plan.offset = *start;
  else
    plan.shape = &target_shape_;
}

void window_access::check_elements() {
  const std::size_t width = plan.how.element_size;
  if (!atomic_kernel::of(plan.how))
    return fail({errc::invalid_argument,
                 fmt::format("an atomic element has 1 to {} bytes", update::widest_element)});
  plan.lock_free = true;
  const bool whole = plan.for_each_run(0, plan.size, [&](std::uint64_t at, std::uint64_t length) {
    plan.lock_free &= atomic_kernel::lock_free(width, at);
    return length % width == 0;
  });
  if (!whole)
    fail({errc::invalid_argument, fmt::format("the place splits an element of {} bytes", width)});
}

} // namespace tutti::detail
