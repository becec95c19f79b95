// CAF 1.x knows types by ID, which is their place in the table. It would read a type that has
// another ID here as whichever type has that ID, so such a message is refused.

#include "actors/caf/codec.hpp"

#if TUTTI_CAF_1

#include <caf/actor_system.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/detail/meta_object.hpp>
#include <caf/detail/type_id_list_builder.hpp>
#include <caf/init_global_meta_objects.hpp>
#include <caf/proxy_registry.hpp>
#include <caf/serializer.hpp>
#include <fmt/core.h>

#include <map>
#include <mutex>

namespace tutti::detail {

namespace {

using caf::detail::global_meta_object_or_null;

/// Walks a message, and collects the types of the messages within it.
class type_collector final : public caf::serializer {
public:
  std::vector<caf::type_id_t> found;

  bool begin_object(caf::type_id_t type, std::string_view) override {
    entering_message_ = type == caf::type_id_v<caf::message>;
    return true;
  }
  bool begin_field(std::string_view) override {
    in_type_list_ = std::exchange(entering_message_, false);
    return true;
  }
  bool end_field() override {
    in_type_list_ = false;
    return true;
  }
  bool value(std::uint16_t number) override {
    if (in_type_list_)
      found.push_back(number);
    return true;
  }

  // clang-format off
  using type_list = caf::span<const caf::type_id_t>;
  bool end_object() override { return true; }
  bool begin_field(std::string_view, bool) override { return true; }
  bool begin_field(std::string_view, type_list, std::size_t) override { return true; }
  bool begin_field(std::string_view, bool, type_list, std::size_t) override { return true; }
  bool begin_tuple(std::size_t) override { return true; }
  bool end_tuple() override { return true; }
  bool begin_sequence(std::size_t) override { return true; }
  bool end_sequence() override { return true; }
  bool value(std::byte) override { return true; }
  bool value(bool) override { return true; }
  bool value(std::int8_t) override { return true; }
  bool value(std::uint8_t) override { return true; }
  bool value(std::int16_t) override { return true; }
  bool value(std::int32_t) override { return true; }
  bool value(std::uint32_t) override { return true; }
  bool value(std::int64_t) override { return true; }
  bool value(std::uint64_t) override { return true; }
  bool value(float) override { return true; }
  bool value(double) override { return true; }
  bool value(long double) override { return true; }
  bool value(std::string_view) override { return true; }
  bool value(const std::u16string&) override { return true; }
  bool value(const std::u32string&) override { return true; }
  bool value(caf::span<const std::byte>) override { return true; }
  // clang-format on

private:
  bool entering_message_ = false;
  bool in_type_list_ = false;
};

class current_proxies {
public:
  explicit current_proxies(caf::proxy_registry& proxies) { caf::proxy_registry::current(&proxies); }
  ~current_proxies() { caf::proxy_registry::current(before_); }

private:
  caf::proxy_registry* before_ = caf::proxy_registry::current();
};

class numbered_types final : public peer_types {
public:
  numbered_types(caf::actor_system& system, std::vector<std::string> theirs,
                 const std::vector<std::string>& ours)
      : system_(system), names_(std::move(theirs)) {
    for (std::size_t id = 0; id < names_.size(); ++id) {
      const auto& name = names_[id];
      if (name.empty() || (id < ours.size() && ours[id] == name))
        continue;
      const auto found = std::ranges::find(ours, name);
      objections_[id] =
          found == ours.end()
              ? unknown_to_receiver(name)
              : fmt::format("the type {} has the ID {} in the sender and {} in the receiver", name,
                            id, found - ours.begin());
    }
  }

  tl::expected<caf::message, std::string> decode(byte_view bytes, std::vector<buffer>& apart,
                                                 caf::proxy_registry& proxies) const override {
    const auto types = type_places::read(bytes, names_.size());
    if (!types)
      return tl::unexpected{unreadable("a message", "no list of types")};
    const auto list = list_of(*types, bytes.first(bytes.size() - types->elements().size()));
    if (!list)
      return tl::unexpected{list.error()};
    auto values = caf::detail::message_data::make_uninitialized(*list);
    caf::binary_deserializer source{system_, types->elements().data(), types->elements().size()};
    const buffers_apart guard{&source, apart};
    const current_proxies scope{proxies};
    std::byte* at = values->storage();
    for (std::size_t i = 0; i < list->size(); ++i) {
      const auto& meta = caf::detail::global_meta_object((*list)[i]);
      meta.default_construct(at);
      values->inc_constructed_elements();
      if (!meta.load_binary(source, at))
        return tl::unexpected{explain(meta.type_name, to_string(source.get_error()))};
      if (i + 1 == list->size() && source.remaining() != 0)
        return tl::unexpected{explain(meta.type_name, "bytes remain")};
      at += meta.padded_size;
    }
    caf::message made{caf::message::data_ptr{values.release(), false}};
    if (!objections_.empty()) {
      type_collector within;
      if (within.apply(made))
        for (const auto id : within.found)
          if (objections_.contains(id))
            return tl::unexpected{objections_.at(id)};
    }
    return made;
  }

private:
  // CAF interns each list under a global lock, so we keep the last one.
  tl::expected<caf::type_id_list, std::string> list_of(const type_places& types,
                                                       byte_view spelling) const {
    if (std::ranges::equal(spelling, last_spelling_))
      return last_list_;
    caf::detail::type_id_list_builder list;
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (objections_.contains(types[i]))
        return tl::unexpected{objections_.at(types[i])};
      if (global_meta_object_or_null(types[i]) == nullptr)
        return tl::unexpected{unknown_to_receiver(fmt::format("with the ID {}", types[i]))};
      list.push_back(types[i]);
    }
    last_spelling_.assign(spelling.begin(), spelling.end());
    return last_list_ = list.move_to_list();
  }

  // The fault may lie with a type within this one, and there is no telling which.
  std::string explain(std::string_view type, const std::string& detail) const {
    auto text = unreadable(type, detail);
    for (const auto& [id, objection] : objections_)
      text += "; " + objection;
    return text;
  }

  caf::actor_system& system_;
  std::vector<std::string> names_;
  std::map<std::size_t, std::string> objections_;
  mutable std::vector<std::byte> last_spelling_;
  mutable caf::type_id_list last_list_ = caf::make_type_id_list();
};

class table final : public type_table {
public:
  explicit table(caf::actor_system& system) : system_(system) {}

  std::vector<std::string> names() const override {
    std::vector<std::string> all;
    for (const auto& meta : caf::detail::global_meta_objects())
      all.emplace_back(meta.type_name);
    return all;
  }

  std::unique_ptr<peer_types> compare(std::vector<std::string> theirs) const override {
    return std::make_unique<numbered_types>(system_, std::move(theirs), names());
  }

  tl::expected<void, std::string> encode(const message_contents& contents, serialised_bytes& out,
                                         std::vector<buffer>& apart) const override {
    const auto types = contents.types();
    type_places::append(out, types.size());
    for (const auto id : types) {
      if (global_meta_object_or_null(id) == nullptr)
        return tl::unexpected{unwritable(fmt::format("with the ID {}", id),
                                         "its block of type IDs was not registered")};
      type_places::append(out, id);
    }
    caf::binary_serializer sink{system_, out};
    const buffers_apart guard{&sink, apart};
    for (std::size_t i = 0; i < types.size(); ++i) {
      const auto& meta = caf::detail::global_meta_object(types[i]);
      if (!meta.save_binary(sink, contents.cdata().at(i)))
        return tl::unexpected{unwritable(meta.type_name, to_string(sink.get_error()))};
    }
    return {};
  }

private:
  caf::actor_system& system_;
};

} // namespace

bool send_apart(const void* inspector, const buffer& data) {
  return buffers_apart::put(inspector, data);
}

bool receive_apart(const void* inspector, std::uint64_t size, buffer& data) {
  return buffers_apart::take(inspector, size, data);
}

void register_types(caf::actor_system_config&) {
  static std::once_flag done;
  std::call_once(done, [] {
    caf::core::init_global_meta_objects();
    caf::init_global_meta_objects<caf::id_block::tutti_types>();
    caf::init_global_meta_objects<caf::id_block::tutti_membership>();
    caf::init_global_meta_objects<caf::id_block::tutti_windows>();
  });
}

std::unique_ptr<type_table> type_table::of(caf::actor_system& system) {
  return std::make_unique<table>(system);
}

} // namespace tutti::detail

#endif
