#include "collective.hpp"

namespace tutti::detail {

namespace {

struct field {
  const char* name;
  int shift;
};

// From the highest bits down. The size is folded into the lowest 32.
constexpr field kind_field{"operation", 62};
constexpr field type_field{"element type", 57};
constexpr field reducer_field{"reducer", 53};
constexpr field root_field{"root", 32};

} // namespace

std::uint64_t signature::word() const {
  const auto put = [](auto value, field at) {
    return static_cast<std::uint64_t>(value) << at.shift;
  };
  return put(kind, kind_field) | put(how.type_code(), type_field) |
         put(how.reducer_code(), reducer_field) | put(root, root_field) |
         static_cast<std::uint32_t>(size ^ size >> 32);
}

const char* signature::difference(std::uint64_t theirs) const {
  for (const field& each : {kind_field, type_field, reducer_field, root_field})
    if ((word() ^ theirs) >> each.shift != 0)
      return each.name;
  return "size";
}

collective::collective(node_core& home, detail::keeper& communicator, signature what)
    : operation(home, operation_kind::collective, traffic::collective,
                {.peer = envelope::any_peer}),
      call(std::move(what)) {
  keeper = &communicator;
}

std::string collective::describe() const {
  switch (call.kind) {
  case collective_kind::barrier:
    return "barrier";
  case collective_kind::broadcast:
    return "broadcast";
  default:
    return "allreduce";
  }
}

} // namespace tutti::detail
