// CAF 0.17 knows types by name, so their order in the tables does not matter.

#include "actors/caf/codec.hpp"

#if !TUTTI_CAF_1

#include "actors/caf/bounded_deserializer.hpp"
#include "actors/caf/plain_serializer.hpp"

#include <boost/core/demangle.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/detail/dynamic_message_data.hpp>
#include <caf/scoped_execution_unit.hpp>
#include <caf/thread_hook.hpp>

namespace tutti {

caf::error inspect(caf::serializer& sink, buffer& data) {
  std::uint64_t word = detail::attach_buffer(&sink, data);
  if (auto failure = sink(word); failure || word == 0 || word != data.size())
    return failure;
  return sink.apply_raw(data.size(), data.data());
}

caf::error inspect(caf::deserializer& source, buffer& data) {
  std::uint64_t word = 0;
  if (auto failure = source(word); failure || detail::take_attached_buffer(&source, word, data))
    return failure;
  data = buffer::for_overwrite(byte_count{word});
  return source.apply_raw(data.size(), data.data());
}

namespace detail {

namespace {

/// Keeps codecs in a configuration, which has no other place for objects of ours.
struct codec_holder final : caf::thread_hook {
  explicit codec_holder(std::vector<bulk_codec> kept) : codecs(std::move(kept)) {}
  void init(caf::actor_system&) override {}
  void thread_started() override {}
  void thread_terminates() override {}

  std::vector<bulk_codec> codecs;
};

/// How one type is read and written. `make` is empty for a type that this process lacks, and `bulk`
/// for one that `prepare` has not seen.
struct type_entry {
  std::function<caf::type_erased_value_ptr()> make;
  bulk_codec bulk;
};

class named_types final : public peer_types {
public:
  named_types(caf::actor_system& system, std::vector<std::string> names,
              std::vector<type_entry> entries)
      : system_(system), names_(std::move(names)), entries_(std::move(entries)) {}

  const std::vector<std::string>& names() const override { return names_; }

  tl::expected<caf::message, std::string> decode(byte_view bytes, attachment_list& attachments,
                                                 caf::proxy_registry& proxies) const override {
    const auto types = type_indices::read(bytes, names_.size());
    if (!types)
      return tl::unexpected{unreadable("a message", "no list of types")};
    caf::scoped_execution_unit context{&system_};
    context.proxy_registry_ptr(&proxies);
    const auto elements = types->elements();
    bounded_deserializer source{&context, elements};
    const attached_buffers guard{static_cast<caf::deserializer*>(&source), attachments};
    auto values = caf::make_counted<caf::detail::dynamic_message_data>();
    for (std::size_t i = 0; i < types->size(); ++i) {
      const auto index = (*types)[i];
      const type_entry& type = entries_[index];
      if (!type.make)
        return tl::unexpected{unknown_to_receiver(names_[index])};
      auto value = type.make();
      auto failure = type.bulk.load != nullptr ? type.bulk.load(source, value->get_mutable())
                                               : value->load(source);
      source.check(*value);
      if (source.violation() != nullptr)
        return tl::unexpected{unreadable(names_[index], source.violation())};
      if (!failure && i + 1 == types->size() && source.remaining() != 0)
        failure = caf::make_error(caf::sec::runtime_error, "bytes remain");
      if (failure)
        return tl::unexpected{explain(index, failure, elements)};
      values->append(std::move(value));
    }
    return caf::message{caf::detail::message_data::cow_ptr{std::move(values)}};
  }

private:
  // A nested message names its own types, and CAF does not say so if it lacks one of them. So this
  // looks for the names of the types that we lack.
  std::string explain(std::size_t index, const caf::error& failure, byte_view elements) const {
    const std::string_view text{reinterpret_cast<const char*>(elements.data()), elements.size()};
    for (std::size_t i = 0; i < names_.size(); ++i)
      if (!entries_[i].make && !names_[i].empty() &&
          text.find('+' + names_[i]) != std::string_view::npos)
        return unknown_to_receiver(names_[i]);
    return unreadable(names_[index], system_.render(failure));
  }

  caf::actor_system& system_;
  std::vector<std::string> names_;
  std::vector<type_entry> entries_;
};

/// CAF's own types come first, each at its number.
class table final : public type_table {
public:
  explicit table(caf::actor_system& system) : system_(system), names_(1), entries_(1) {
    const auto& types = system.types();
    const auto& config = system.config();
    for (std::uint16_t number = 1; number < caf::type_nrs; ++number)
      add(types.portable_name(number, nullptr),
          [&types, number] { return types.make_value(number); });
    for (const auto& [type, name] : config.type_names_by_rtti) {
      indices_[type] = names_.size();
      add(name, config.value_factories_by_rtti.at(type));
    }
    entries_[caf::type_nr<std::vector<char>>::value].bulk = bulk_codec::of<std::vector<char>>();
    for (const auto& hook : config.thread_hooks_)
      if (const auto* holder = dynamic_cast<const codec_holder*>(hook.get()))
        for (const bulk_codec& each : holder->codecs)
          if (const auto found = indices_.find(*each.type); found != indices_.end())
            entries_[found->second].bulk = each;
  }

  const std::vector<std::string>& names() const override { return names_; }

  std::unique_ptr<peer_types> compare(std::vector<std::string> theirs) const override {
    std::vector<type_entry> entries(theirs.size());
    for (std::size_t i = 0; i < theirs.size(); ++i)
      if (const auto found = by_name_.find(theirs[i]); found != by_name_.end())
        entries[i] = entries_[found->second];
    return std::make_unique<named_types>(system_, std::move(theirs), std::move(entries));
  }

  tl::expected<void, std::string> encode(const message_contents& contents, serialised_bytes& out,
                                         attachment_list& attachments,
                                         std::vector<actor_key>& handles) const override {
    const auto count = contents.size();
    type_indices::append(out, count);
    for (std::size_t i = 0; i < count; ++i) {
      const auto type = contents.type(i);
      const auto index = index_of_type(type);
      if (index == 0)
        return tl::unexpected{unwritable(boost::core::demangle(type.second->name()),
                                         "the actor system's configuration lacks it")};
      type_indices::append(out, index);
    }
    plain_serializer sink{system_, out};
    const attached_buffers guard{static_cast<caf::serializer*>(&sink), attachments};
    handle_recorder recorder{sink, out, handles};
    for (std::size_t i = 0; i < count; ++i) {
      recorder.begin_element();
      const auto index = type_indices::at(std::as_bytes(std::span{out}), i);
      const auto save = entries_[index].bulk.save;
      if (const auto failure =
              save != nullptr ? save(sink, contents.get(i)) : contents.save(i, sink))
        return tl::unexpected{unwritable(names_[index], system_.render(failure))};
    }
    return {};
  }

private:
  void add(const std::string& name, std::function<caf::type_erased_value_ptr()> make) {
    by_name_.emplace(name, names_.size());
    names_.push_back(name);
    entries_.push_back({std::move(make)});
  }

  std::size_t index_of_type(const caf::rtti_pair& type) const {
    if (type.first != 0)
      return type.first;
    const auto found = indices_.find(*type.second);
    return found != indices_.end() ? found->second : 0;
  }

  caf::actor_system& system_;
  std::vector<std::string> names_;
  std::vector<type_entry> entries_;
  std::unordered_map<std::type_index, std::size_t> indices_;
  std::unordered_map<std::string, std::size_t> by_name_;
};

template <class... Numbers>
std::vector<bulk_codec> codecs_for_vectors_of() {
  return {bulk_codec::of<std::vector<Numbers>>()...};
}

} // namespace

void add_bulk_codecs(caf::actor_system_config& config, std::vector<bulk_codec> added) {
  config.add_thread_hook<codec_holder>(std::move(added));
}

void register_types(caf::actor_system_config& config) {
  // These also serve a program that registers its vectors without `prepare`.
  add_bulk_codecs(
      config,
      codecs_for_vectors_of<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t,
                            std::uint32_t, std::int64_t, std::uint64_t, float, double>());
  config.add_message_types<caf::id_block::tutti_types>();
  config.add_message_types<caf::id_block::tutti_membership>();
  config.add_message_types<caf::id_block::tutti_windows>();
  config.add_message_types<caf::id_block::tutti_topics>();
}

std::unique_ptr<type_table> type_table::of(caf::actor_system& system) {
  return std::make_unique<table>(system);
}

} // namespace detail

} // namespace tutti

#endif
