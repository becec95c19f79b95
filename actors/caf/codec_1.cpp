// CAF 1.x knows types by ID, which is their index in the table. It would read a type that has
// another ID here as whichever type has that ID, so such a message is refused.

#include "actors/caf/codec.hpp"

#if TUTTI_CAF_1

#include "actors/caf/value_visitor.hpp"

#include <boost/endian/conversion.hpp>
#include <caf/actor_system.hpp>
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/detail/ieee_754.hpp>
#include <caf/detail/meta_object.hpp>
#include <caf/detail/type_id_list_builder.hpp>
#include <caf/init_global_meta_objects.hpp>
#include <caf/proxy_registry.hpp>
#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <map>
#include <mutex>

namespace tutti::detail {

namespace {

using caf::detail::global_meta_object_or_null;

/// The codecs by type ID. Like CAF's own table of types, it is one for the process.
class codec_registry {
public:
  static codec_registry& of_process() {
    static auto& only = *new codec_registry;
    return only;
  }

  void add(const bulk_codec& added) {
    const std::lock_guard lock{mutex_};
    all_.resize(std::max<std::size_t>(all_.size(), added.type + 1));
    all_[added.type] = added;
  }

  /// Some may be empty.
  std::vector<bulk_codec> copy() {
    const std::lock_guard lock{mutex_};
    return all_;
  }

private:
  std::mutex mutex_;
  std::vector<bulk_codec> all_;
};

// CAF writes IEEE 754 with the highest byte first, but swaps the infinities and has one NaN.
template <class Bits, class Real = void>
void convert_each(std::byte* to, byte_view from, bool saving) {
  for (std::size_t at = 0; at < from.size(); at += sizeof(Bits)) {
    Bits bits;
    std::memcpy(&bits, from.data() + at, sizeof bits);
    if (!saving)
      boost::endian::endian_reverse_inplace(bits);
    if constexpr (!std::is_void_v<Real>)
      if (const auto value = std::bit_cast<Real>(bits); !std::isfinite(value)) [[unlikely]]
        bits = saving ? caf::detail::pack754(value)
                      : std::bit_cast<Bits>(caf::detail::unpack754(bits));
    if (saving)
      boost::endian::endian_reverse_inplace(bits);
    std::memcpy(to + at, &bits, sizeof bits);
  }
}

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
                 const std::vector<std::string>& ours, const std::vector<bulk_codec>& codecs)
      : system_(system), names_(std::move(theirs)), codecs_(codecs) {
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

  const std::vector<std::string>& names() const override { return names_; }

  tl::expected<caf::message, std::string> decode(byte_view bytes, attachment_list& attachments,
                                                 caf::proxy_registry& proxies) const override {
    const auto types = type_indices::read(bytes, names_.size());
    if (!types)
      return tl::unexpected{unreadable("a message", "no list of types")};
    const auto list = list_of(*types, bytes.first(bytes.size() - types->elements().size()));
    if (!list)
      return tl::unexpected{list.error()};
    auto values = caf::detail::message_data::make_uninitialized(*list);
    bulk_deserializer source{system_, types->elements().data(), types->elements().size()};
    const attached_buffers guard{&source, attachments};
    const current_proxies scope{proxies};
    std::byte* at = values->storage();
    for (std::size_t i = 0; i < list->size(); ++i) {
      const auto& meta = caf::detail::global_meta_object((*list)[i]);
      meta.default_construct(at);
      values->inc_constructed_elements();
      const auto load = (*list)[i] < codecs_.size() ? codecs_[(*list)[i]].load : nullptr;
      if (!(load != nullptr ? load(source, at) : meta.load_binary(source, at)))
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
  const std::vector<bulk_codec>& codecs_;
  std::map<std::size_t, std::string> mismatches_;
  mutable std::vector<std::byte> last_encoded_;
  mutable caf::type_id_list last_list_ = caf::make_type_id_list();
};

class table final : public type_table {
public:
  explicit table(caf::actor_system& system) : system_(system) {
    for (const auto& meta : caf::detail::global_meta_objects())
      names_.emplace_back(meta.type_name);
  }

  const std::vector<std::string>& names() const override { return names_; }

  std::unique_ptr<peer_types> compare(std::vector<std::string> theirs) const override {
    return std::make_unique<numbered_types>(system_, std::move(theirs), names_, codecs_);
  }

  tl::expected<void, std::string> encode(const message_contents& contents, serialised_bytes& out,
                                         attachment_list& attachments,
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
                                        attachment_list& attachments) const {
    const auto types = contents.types();
    type_indices::append(out, types.size());
    for (const auto id : types) {
      if (global_meta_object_or_null(id) == nullptr)
        return tl::unexpected{unwritable(fmt::format("with the ID {}", id),
                                         "its block of type IDs was not registered")};
      type_indices::append(out, id);
    }
    bulk_serializer sink{system_, out};
    const attached_buffers guard{&sink, attachments};
    for (std::size_t i = 0; i < types.size(); ++i) {
      const auto& meta = caf::detail::global_meta_object(types[i]);
      const auto save = types[i] < codecs_.size() ? codecs_[types[i]].save : nullptr;
      const void* const value = contents.cdata().at(i);
      if (!(save != nullptr ? save(sink, value) : meta.save_binary(sink, value)))
        return tl::unexpected{unwritable(meta.type_name, to_string(sink.get_error()))};
    }
    return {};
  }

  caf::actor_system& system_;
  std::vector<std::string> names_;
  std::vector<bulk_codec> codecs_ = codec_registry::of_process().copy();
};

} // namespace

void convert_numbers(std::byte* to, byte_view from, std::size_t width, bool real, bool saving) {
  if (width == 1)
    std::ranges::copy(from, to);
  else if (width == 2)
    convert_each<std::uint16_t>(to, from, saving);
  else if (width == 4)
    (real ? convert_each<std::uint32_t, float> : convert_each<std::uint32_t>)(to, from, saving);
  else
    (real ? convert_each<std::uint64_t, double> : convert_each<std::uint64_t>)(to, from, saving);
}

void add_bulk_codecs(caf::actor_system_config&, std::vector<bulk_codec> added) {
  for (const bulk_codec& each : added)
    codec_registry::of_process().add(each);
}

void register_types(caf::actor_system_config&) {
  static std::once_flag done;
  std::call_once(done, [] {
    caf::core::init_global_meta_objects();
    caf::init_global_meta_objects<caf::id_block::tutti_types>();
    caf::init_global_meta_objects<caf::id_block::tutti_membership>();
    caf::init_global_meta_objects<caf::id_block::tutti_windows>();
    caf::init_global_meta_objects<caf::id_block::tutti_topics>();
    codec_registry::of_process().add(bulk_codec::of<caf::byte_buffer>());
  });
}

std::unique_ptr<type_table> type_table::of(caf::actor_system& system) {
  return std::make_unique<table>(system);
}

} // namespace tutti::detail

#endif
