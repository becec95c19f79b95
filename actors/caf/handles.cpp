#include "actors/caf/handles.hpp"

#include "actors/caf/proxy_base.hpp"
#include "runtime/base/byte_io.hpp"
#if TUTTI_CAF_1
#include "actors/caf/value_visitor.hpp"
#else
#include <caf/deserializer.hpp>
#include <caf/serializer.hpp>
#endif

#include <caf/actor_registry.hpp>
#include <caf/actor_system.hpp>

#include <typeindex>

namespace tutti::detail {

namespace {

using caf_host = std::array<std::uint8_t, 20>;

/// Our node IDs have this prefix and then the `origin` as their host ID, and a fixed process ID.
constexpr std::array<std::uint8_t, 12> host_prefix{0xf5, 't',  'u',  't',  't',  'i',
                                                   0xc1, 0x9e, 0x37, 0xfa, 0x4b, 0xd2};
static_assert(sizeof host_prefix + sizeof(origin) == sizeof(caf_host));
constexpr std::uint32_t fixed_pid = 1;

std::optional<origin> origin_in(const caf_host& host) {
  byte_reader in{std::as_bytes(std::span{host})};
  std::array<std::uint8_t, sizeof host_prefix> prefix{};
  origin system{};
  return in.plain(prefix) && prefix == host_prefix && in.plain(system) ? std::optional{system}
                                                                       : std::nullopt;
}

#if TUTTI_CAF_1

/// Walks a message, and collects the values that CAF itself declares to be handles.
class handle_collector final : public value_visitor {
public:
  explicit handle_collector(std::vector<actor_key>& found) : found_(found) {}

  using value_visitor::value;

  bool begin_object(caf::type_id_t type, std::string_view) override {
    if (depth_ != 0 || type == caf::type_id_v<actor_ptr>)
      ++depth_;
    return true;
  }
  bool value(std::uint64_t number) override {
    if (depth_ == 1)
      id_ = number;
    return true;
  }
  bool value(std::uint8_t byte) override {
    if (depth_ != 0 && host_size_ < host_.size())
      host_[host_size_++] = byte;
    return true;
  }
  bool end_object() override {
    if (depth_ != 0 && --depth_ == 0 && std::exchange(host_size_, 0) == host_.size())
      if (const auto system = origin_in(host_))
        found_.push_back({*system, id_});
    return true;
  }

private:
  std::vector<actor_key>& found_;
  /// How many objects are open, counted from the current handle. 0 outside of any.
  int depth_ = 0;
  caf::actor_id id_ = 0;
  caf_host host_{};
  std::size_t host_size_ = 0;
};

#else

/// Behaves as CAF's ordinary node ID, but tells the `handle_recorder` when it is saved.
class recorded_node_id final : public caf::node_id::data {
public:
  using ordinary = caf::node_id::default_data;

  explicit recorded_node_id(const caf_host& host) : host_(host) {}

  const caf_host& host() const { return host_; }

  bool valid() const noexcept override { return true; }
  std::size_t hash_code() const noexcept override { return ordinary{pid_, host_}.hash_code(); }
  caf::atom_value implementation_id() const noexcept override { return ordinary::class_id; }
  int compare(const data& other) const noexcept override {
    return ordinary{pid_, host_}.compare(other);
  }
  void print(std::string& out) const override { ordinary{pid_, host_}.print(out); }
  caf::error deserialize(caf::deserializer& source) override { return source(pid_, host_); }

  caf::error serialize(caf::serializer& sink) const override {
    if (const auto system = origin_in(host_))
      handle_recorder::on_node_id(sink, *system);
    return sink(pid_, host_);
  }

private:
  // These must stay the members of `ordinary`, in its order. That class is final, and its `compare`
  // reads them from any node ID with its `implementation_id`.
  std::uint32_t pid_ = fixed_pid;
  caf_host host_;
};

static_assert(sizeof(recorded_node_id) == sizeof(recorded_node_id::ordinary));

constinit thread_local handle_recorder* current_recorder = nullptr;

#endif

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

/// The clean-up that CAF's registry attaches to an actor is a lambda, whose type cannot be named.
/// So this inserts a dummy actor, and looks at what gets attached.
std::type_index learn_clean_up_type(caf::actor_system& system) {
  const auto probe = proxy_base::placeholder(system, system.node(), system.next_actor_id());
  system.registry().put(probe->id(), probe);
  const caf::attachable& attached = *attachables::of(*probe->get());
  const std::type_index type{typeid(attached)};
  proxy_base::of(probe).signal_exit({});
  return type;
}

} // namespace

caf::node_id node_id_of(origin system) {
  caf_host host;
  std::memcpy(host.data(), host_prefix.data(), sizeof host_prefix);
  std::memcpy(host.data() + sizeof host_prefix, &system, sizeof system);
#if TUTTI_CAF_1
  return caf::make_node_id(fixed_pid, host);
#else
  return caf::node_id{caf::make_counted<recorded_node_id>(host)};
#endif
}

#if TUTTI_CAF_1

std::optional<origin> origin_of(const caf::node_id& id) {
  const auto* hashed = id ? std::get_if<caf::hashed_node_id>(&id->content) : nullptr;
  return hashed != nullptr ? origin_in(hashed->host) : std::nullopt;
}

void find_handles(const caf::message& contents, byte_view serialised,
                  std::vector<actor_key>& found) {
  if (::memmem(serialised.data(), serialised.size(), host_prefix.data(), sizeof host_prefix) ==
      nullptr)
    return;
  handle_collector collector{found};
  std::ignore = contents.save(collector);
}

#else

std::optional<origin> origin_of(const caf::node_id& id) {
  if (const auto* ours = dynamic_cast<const recorded_node_id*>(id.operator->()))
    return origin_in(ours->host());
  const auto* loaded = dynamic_cast<const recorded_node_id::ordinary*>(id.operator->());
  return loaded != nullptr ? origin_in(loaded->host_id()) : std::nullopt;
}

handle_recorder::handle_recorder(const caf::serializer& sink, const std::vector<char>& out,
                                 std::vector<actor_key>& found)
    : sink_(sink), out_(out), found_(found), outer_(std::exchange(current_recorder, this)) {}

handle_recorder::~handle_recorder() {
  current_recorder = outer_;
}

// A user's `inspect` may run a serialiser of its own, whose output is just bytes.
void handle_recorder::on_node_id(const caf::serializer& sink, origin system) {
  // CAF has just written the actor's ID, and an atom for the kind of node ID.
  constexpr std::size_t written = sizeof(caf::actor_id) + sizeof(caf::atom_value);
  handle_recorder* self = current_recorder;
  if (self == nullptr || &self->sink_ != &sink ||
      self->out_.size() < self->element_start_ + written)
    return;
  caf::actor_id id = 0;
  byte_reader{std::string_view{&self->out_[self->out_.size() - written], written}}.plain(id);
  self->found_.push_back({system, id});
}

#endif

actor_ptr caf_registry::find(caf::actor_id id) const {
  return system_.registry().get(id);
}

void caf_registry::insert(const actor_ptr& actor) const {
  system_.registry().put(actor->id(), actor);
}

// The clean-up is detached first. In the other order, another thread could insert the actor again
// in between, and the new entry would lose its clean-up.
void caf_registry::erase(const actor_ptr& actor) const {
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
