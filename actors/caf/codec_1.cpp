// CAF 1.x knows types by ID, which is their index in the table. It would read a type that has
// another ID here as whichever type has that ID, so such a message is refused.

#include "actors/caf/codec.hpp"

#if TUTTI_CAF_1

#include "actors/caf/value_visitor.hpp"

#include <caf/actor_system.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/detail/meta_object.hpp>
#include <caf/detail/type_id_list_builder.hpp>
#include <caf/init_global_meta_objects.hpp>
#include <caf/proxy_registry.hpp>
#include <fmt/core.h>

#include <map>
#include <mutex>

namespace tutti::detail {

namespace {

using caf::detail::global_meta_object_or_null;

/// Walks a message, and collects the types of the messages within it.
class type_collector final : public value_visitor {
public:
  using value_visitor::begin_field;
  using value_visitor::value;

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
      mismatches_[id] =
          found == ours.end()
              ? unknown_to_receiver(name)
              : fmt::format("the type {} has the ID {} in the sender and {} in the receiver", name,
                            id, found - ours.begin());
    }
  }

  tl::expected<caf::message, std::string> decode(byte_view bytes, std::vector<buffer>& attachments,
                                                 caf::proxy_registry& proxies) const override {
    const auto types = type_indices::read(bytes, names_.size());
    if (!types)
      return tl::unexpected{unreadable("a message", "no list of types")};
    const auto list = list_of(*types, bytes.first(bytes.size() - types->elements().size()));
    if (!list)
      return tl::unexpected{list.error()};
    auto values = caf::detail::message_data::make_uninitialized(*list);
    caf::binary_deserializer source{system_, types->elements().data(), types->elements().size()};
    const attached_buffers guard{&source, attachments};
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
    if (!mismatches_.empty()) {
      type_collector within;
      if (within.apply(made))
        for (const auto id : within.found)
          if (mismatches_.contains(id))
            return tl::unexpected{mismatches_.at(id)};
    }
    return made;
  }

private:
  // CAF interns each list of types under a global lock, so the last one is cached.
  tl::expected<caf::type_id_list, std::string> list_of(const type_indices& types,
                                                       byte_view encoded) const {
    if (std::ranges::equal(encoded, last_encoded_))
      return last_list_;
    caf::detail::type_id_list_builder list;
    for (std::size_t i = 0; i < types.size(); ++i) {
      if (mismatches_.contains(types[i]))
        return tl::unexpected{mismatches_.at(types[i])};
      if (global_meta_object_or_null(types[i]) == nullptr)
        return tl::unexpected{unknown_to_receiver(fmt::format("with the ID {}", types[i]))};
      list.push_back(types[i]);
    }
    last_encoded_.assign(encoded.begin(), encoded.end());
    return last_list_ = list.move_to_list();
  }

  // Any mismatched type may be nested in `type` and be the cause, so this names them all.
  std::string explain(std::string_view type, const std::string& detail) const {
    auto text = unreadable(type, detail);
    for (const auto& [id, mismatch] : mismatches_)
      text += "; " + mismatch;
    return text;
  }

  caf::actor_system& system_;
  std::vector<std::string> names_;
  std::map<std::size_t, std::string> mismatches_;
  mutable std::vector<std::byte> last_encoded_;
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
                                         std::vector<buffer>& attachments,
                                         std::vector<actor_key>& handles) const override {
    tl::expected<void, std::string> outcome;
    std::exception_ptr thrown;
    try {
      outcome = write(contents, out, attachments);
    } catch (...) {
      thrown = std::current_exception();
    }
    find_handles(contents, out, handles);
    if (thrown)
      std::rethrow_exception(thrown);
    return outcome;
  }

private:
  tl::expected<void, std::string> write(const message_contents& contents, serialised_bytes& out,
                                        std::vector<buffer>& attachments) const {
    const auto types = contents.types();
    type_indices::append(out, types.size());
    for (const auto id : types) {
      if (global_meta_object_or_null(id) == nullptr)
        return tl::unexpected{unwritable(fmt::format("with the ID {}", id),
                                         "its block of type IDs was not registered")};
      type_indices::append(out, id);
    }
    caf::binary_serializer sink{system_, out};
    const attached_buffers guard{&sink, attachments};
    for (std::size_t i = 0; i < types.size(); ++i) {
      const auto& meta = caf::detail::global_meta_object(types[i]);
      if (!meta.save_binary(sink, contents.cdata().at(i)))
        return tl::unexpected{unwritable(meta.type_name, to_string(sink.get_error()))};
    }
    return {};
  }

  caf::actor_system& system_;
};

} // namespace

bool attach_buffer(const void* inspector, const buffer& data) {
  return attached_buffers::put(inspector, data);
}

bool take_attached_buffer(const void* inspector, std::uint64_t size, buffer& data) {
  return attached_buffers::take(inspector, size, data);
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
