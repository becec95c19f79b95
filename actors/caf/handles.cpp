#include "actors/caf/handles.hpp"

#include "actors/caf/proxy_base.hpp"

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>

#include <typeindex>

#include <endian.h>

namespace tutti::detail {

namespace {

using caf_host = std::array<std::uint8_t, 20>;

constexpr std::array<std::uint8_t, 12> mark{0xf5, 't',  'u',  't',  't',  'i',
                                            0xc1, 0x9e, 0x37, 0xfa, 0x4b, 0xd2};
static_assert(sizeof mark + sizeof(origin) == sizeof(caf_host));

// A serialised handle is the actor's ID, the kind of node ID, a process ID and the host ID.
constexpr std::size_t kind_size = TUTTI_CAF_1 ? 1 : 8;
constexpr std::size_t before_mark = sizeof(caf::actor_id) + kind_size + sizeof(std::uint32_t);

template <class T>
T read(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

std::optional<caf_host> host_of(const caf::node_id& id) {
  if (!id)
    return std::nullopt;
#if TUTTI_CAF_1
  const auto* hashed = std::get_if<caf::hashed_node_id>(&id->content);
  return hashed != nullptr ? std::optional{hashed->host} : std::nullopt;
#else
  const auto* hashed = dynamic_cast<const caf::node_id::default_data*>(id.operator->());
  return hashed != nullptr ? std::optional{hashed->host_id()} : std::nullopt;
#endif
}

/// Gives access to a protected member of any actor.
struct attachables : proxy_base {
  static caf::attachable_ptr& of(caf::abstract_actor& actor) {
#if TUTTI_CAF_1
    return actor.*&attachables::attachables_head_;
#else
    return static_cast<caf::monitorable_actor&>(actor).*&attachables::attachables_head_;
#endif
  }
};

/// The class of the registry's clean-up has no name, so we watch it attach one.
std::type_index learn_clean_up_type(caf::actor_system& system) {
  const auto probe = proxy_base::stand_in(system, system.node(), system.next_actor_id());
  system.registry().put(probe->id(), probe);
  const caf::attachable& attached = *attachables::of(*probe->get());
  const std::type_index type{typeid(attached)};
  proxy_base::of(probe).bury({});
  return type;
}

} // namespace

caf::node_id node_id_of(origin system) {
  caf_host host;
  std::memcpy(host.data(), mark.data(), sizeof mark);
  std::memcpy(host.data() + sizeof mark, &system, sizeof system);
  return caf::make_node_id(1, host);
}

std::optional<origin> origin_of(const caf::node_id& id) {
  const auto host = host_of(id);
  if (!host || std::memcmp(host->data(), mark.data(), sizeof mark) != 0)
    return std::nullopt;
  return read<origin>(host->data() + sizeof mark);
}

void find_handles(byte_view serialised, std::vector<actor_key>& found) {
  for (auto rest = serialised; rest.size() >= before_mark + sizeof(caf_host);) {
    const auto* at = static_cast<const std::byte*>(
        ::memmem(rest.data() + before_mark, rest.size() - before_mark - sizeof(origin), mark.data(),
                 sizeof mark));
    if (at == nullptr)
      return;
    found.push_back(
        {read<origin>(at + sizeof mark), be64toh(read<std::uint64_t>(at - before_mark))});
    rest = rest.subspan(at + sizeof(caf_host) - rest.data());
  }
}

actor_ptr actor_register::find(caf::actor_id id) const {
  return system_.registry().get(id);
}

void actor_register::enter(const actor_ptr& actor) const {
  system_.registry().put(actor->id(), actor);
}

// The clean-up goes first. The other way round, we might take that of an entry made meanwhile.
void actor_register::strike(const actor_ptr& actor) const {
  static const std::type_index clean_up = learn_clean_up_type(system_);
  actor->get()->exclusive_critical_section([&] {
    for (auto* link = &attachables::of(*actor->get()); *link != nullptr;) {
      if (const caf::attachable& each = **link; clean_up == typeid(each))
        *link = std::move((*link)->next);
      else
        link = &(*link)->next;
    }
  });
  system_.registry().erase(actor->id());
}

} // namespace tutti::detail
