// CAF 0.17 knows types by name, so their order in the tables does not matter.

#include "actors/caf/codec.hpp"

#if !TUTTI_CAF_1

#include "actors/caf/bounded_deserializer.hpp"

#include <boost/core/demangle.hpp>
#include <caf/actor_system.hpp>
#include <caf/actor_system_config.hpp>
#include <caf/binary_serializer.hpp>
#include <caf/detail/dynamic_message_data.hpp>
#include <caf/scoped_execution_unit.hpp>

namespace tutti {

caf::error inspect(caf::serializer& sink, buffer& data) {
  std::uint64_t size = data.size();
  if (auto failure = sink(size); failure || size == 0 || detail::attached_buffers::put(&sink, data))
    return failure;
  return sink.apply_raw(size, data.data());
}

caf::error inspect(caf::deserializer& source, buffer& data) {
  std::uint64_t size = 0;
  if (auto failure = source(size); failure || detail::attached_buffers::take(&source, size, data))
    return failure;
  data = buffer::for_overwrite(byte_count{size});
  return source.apply_raw(size, data.data());
}

namespace detail {

namespace {

using value_factory = std::function<caf::type_erased_value_ptr()>;

class named_types final : public peer_types {
public:
  named_types(caf::actor_system& system, std::vector<std::string> names,
              std::vector<value_factory> factories)
      : system_(system), names_(std::move(names)), factories_(std::move(factories)) {}

  tl::expected<caf::message, std::string> decode(byte_view bytes, std::vector<buffer>& attachments,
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
      if (!factories_[index])
        return tl::unexpected{unknown_to_receiver(names_[index])};
      auto value = factories_[index]();
      auto failure = value->load(source);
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
      if (!factories_[i] && !names_[i].empty() &&
          text.find('+' + names_[i]) != std::string_view::npos)
        return unknown_to_receiver(names_[i]);
    return unreadable(names_[index], system_.render(failure));
  }

  caf::actor_system& system_;
  std::vector<std::string> names_;
  std::vector<value_factory> factories_;
};

/// CAF's own types come first, each at its number.
class table final : public type_table {
public:
  explicit table(caf::actor_system& system) : system_(system), names_(1) {
    const auto& types = system.types();
    for (std::uint16_t number = 1; number < caf::type_nrs; ++number) {
      names_.push_back(types.portable_name(number, nullptr));
      factories_[names_.back()] = [&types, number] { return types.make_value(number); };
    }
    for (const auto& [type, name] : system.config().type_names_by_rtti) {
      indices_[type] = names_.size();
      names_.push_back(name);
    }
    const auto& users = system.config().value_factories_by_name;
    factories_.insert(users.begin(), users.end());
  }

  std::vector<std::string> names() const override { return names_; }

  std::unique_ptr<peer_types> compare(std::vector<std::string> theirs) const override {
    std::vector<value_factory> factories(theirs.size());
    for (std::size_t i = 0; i < theirs.size(); ++i)
      if (const auto found = factories_.find(theirs[i]); found != factories_.end())
        factories[i] = found->second;
    return std::make_unique<named_types>(system_, std::move(theirs), std::move(factories));
  }

  tl::expected<void, std::string> encode(const message_contents& contents, serialised_bytes& out,
                                         std::vector<buffer>& attachments,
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
    caf::binary_serializer sink{system_, out};
    const attached_buffers guard{static_cast<caf::serializer*>(&sink), attachments};
    handle_recorder recorder{sink, handles};
    for (std::size_t i = 0; i < count; ++i) {
      recorder.begin_element();
      if (const auto failure = contents.save(i, sink))
        return tl::unexpected{
            unwritable(names_[index_of_type(contents.type(i))], system_.render(failure))};
    }
    return {};
  }

private:
  std::size_t index_of_type(const caf::rtti_pair& type) const {
    if (type.first != 0)
      return type.first;
    const auto found = indices_.find(*type.second);
    return found != indices_.end() ? found->second : 0;
  }

  caf::actor_system& system_;
  std::vector<std::string> names_;
  std::unordered_map<std::type_index, std::size_t> indices_;
  std::unordered_map<std::string, value_factory> factories_;
};

} // namespace

void register_types(caf::actor_system_config& config) {
  config.add_message_types<caf::id_block::tutti_types>();
  config.add_message_types<caf::id_block::tutti_membership>();
  config.add_message_types<caf::id_block::tutti_windows>();
}

std::unique_ptr<type_table> type_table::of(caf::actor_system& system) {
  return std::make_unique<table>(system);
}

} // namespace detail

} // namespace tutti

#endif
