#pragma once

// CAF saves and loads a vector one element at a time. `prepare` compiles users' `inspect` functions
// for these inspectors too, which copy a vector of numbers at once. The bytes are the same either
// way, so it does not matter which way a peer has.

#include <tutti/detail/caf_version.hpp>

#include <caf/type_id.hpp>
#if TUTTI_CAF_1
#include <caf/binary_deserializer.hpp>
#include <caf/binary_serializer.hpp>
#else
#include <caf/deserializer.hpp>
#include <caf/sec.hpp>
#include <caf/serializer.hpp>
#endif

#include <cstring>
#include <span>
#include <typeinfo>
#include <vector>

namespace tutti::detail {

template <class T>
concept plain_number =
    std::is_same_v<T, std::byte> ||
    (std::is_arithmetic_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= sizeof(double));

template <class T>
concept standard_vector = std::is_same_v<T, std::vector<typename T::value_type>>;

template <class T>
concept plain_vector = standard_vector<T> && plain_number<typename T::value_type>;

/// Braces keep a template from deducing the inspector, so only an overload for this very one fits.
template <class T, class Inspector>
concept has_overload_for = requires(Inspector& f, T& value) { inspect({f}, value); };

#if TUTTI_CAF_1

/// Copies numbers of `width` bytes between memory and the form that CAF writes.
void convert_numbers(std::byte* to, std::span<const std::byte> from, std::size_t width, bool real,
                     bool saving);

/// Replaces the methods of `Base` that lead to a field's value, so that they come back here.
template <class Base>
class bulk_inspector : public Base {
public:
  using Base::Base;

  template <class T>
  auto object(T&) noexcept {
    return typename Base::template object_t<bulk_inspector>{caf::type_id_or_invalid<T>(),
                                                            caf::type_name_or_anonymous<T>(), this};
  }

  template <class T>
  [[nodiscard]] bool apply(T&& value) {
    return visit(const_cast<std::remove_cvref_t<T>&>(value));
  }

  template <class Get, class Set>
  [[nodiscard]] bool apply(Get&& get, Set&& set) {
    return Base::apply(std::forward<Get>(get), std::forward<Set>(set));
  }

  template <class T>
  bool visit(T& value) {
    if constexpr (has_overload_for<T, Base>)
      return Base::apply(value);
    else if constexpr (Base::is_loading)
      return caf::detail::load(*this, value);
    else
      return caf::detail::save(*this, value);
  }

  template <class List>
  bool list(List& values) {
    using bare = std::remove_const_t<List>;
    if constexpr (plain_vector<bare>)
      return numbers(const_cast<bare&>(values));
    else if constexpr (standard_vector<bare> && std::is_class_v<typename bare::value_type>)
      return objects(const_cast<bare&>(values));
    else
      return Base::list(values);
  }

private:
  template <class T>
  bool numbers(std::vector<T>& values) {
    constexpr bool real = std::is_floating_point_v<T>;
    std::size_t count = values.size();
    if (!this->begin_sequence(count))
      return false;
    const std::size_t size = count * sizeof(T);
    if constexpr (Base::is_loading) {
      if (count > this->remaining() / sizeof(T)) {
        this->emplace_error(caf::sec::end_of_stream);
        return false;
      }
      values.resize(count);
      convert_numbers(reinterpret_cast<std::byte*>(values.data()), {this->current(), size},
                      sizeof(T), real, false);
      this->skip(size);
    } else {
      this->skip(size);
      convert_numbers(this->buf().data() + this->write_pos() - size,
                      std::as_bytes(std::span{values}), sizeof(T), real, true);
    }
    return true;
  }

  template <class T>
  bool objects(std::vector<T>& values) {
    std::size_t count = values.size();
    if constexpr (Base::is_loading)
      values.clear();
    bool good = this->begin_sequence(count);
    for (std::size_t i = 0; good && i < count; ++i) {
      if constexpr (Base::is_loading)
        values.push_back(T{});
      good = visit(values[i]);
    }
    return good;
  }
};

using bulk_serializer = bulk_inspector<caf::binary_serializer>;
using bulk_deserializer = bulk_inspector<caf::binary_deserializer>;
using inspection_result = bool;
using type_key = caf::type_id_t;

template <class T>
type_key key_of_type() {
  return caf::type_id_v<T>;
}

#else

/// A deserialiser that shows its input.
class byte_source : public caf::deserializer {
public:
  using deserializer::deserializer;

  /// Consumes the next bytes. Null if there are fewer.
  virtual const std::byte* take(std::size_t size) = 0;
};

/// Hides the call operator of `Base`, which is what `inspect` functions use.
template <class Base, class Generic>
class bulk_inspector : public Base {
public:
  using Base::Base;

  template <class... Ts>
  caf::error operator()(Ts&&... values) {
    caf::error failure;
    static_cast<void>(
        (static_cast<bool>(failure = visit(const_cast<std::remove_cvref_t<Ts>&>(values))) || ...));
    return failure;
  }

  template <class T>
  caf::error visit(T& value) {
    if constexpr (is_left_to_caf<T>())
      return Base::operator()(value);
    else if constexpr (caf::detail::is_inspectable<Generic, T>::value)
      return inspect(*this, value);
    else if constexpr (plain_vector<T>)
      return numbers(value);
    else
      return objects(value);
  }

private:
  template <class T>
  static constexpr bool is_left_to_caf() {
    if constexpr (!std::is_class_v<T> || caf::meta::is_annotation<T>::value ||
                  caf::is_allowed_unsafe_message_type<T>::value)
      return true;
    else if constexpr (caf::detail::is_inspectable<Generic, T>::value)
      return caf::type_nr<T>::value != 0 || caf::detail::has_serialize<T>::value ||
             has_overload_for<T, Generic> ||
             !requires(bulk_inspector& f, T& value) { caf::error{inspect(f, value)}; };
    else if constexpr (standard_vector<T>)
      return !plain_vector<T> && !std::is_class_v<typename T::value_type>;
    else
      return true;
  }

  template <class T>
  caf::error numbers(std::vector<T>& values) {
    std::size_t count = values.size();
    if (auto failure = this->begin_sequence(count))
      return failure;
    if constexpr (Base::reads_state) {
      return this->apply_raw(count * sizeof(T), values.data());
    } else {
      const std::byte* const bytes = this->take(count * sizeof(T));
      if (bytes == nullptr)
        return caf::sec::end_of_stream;
      if constexpr (sizeof(T) == 1) {
        const auto* const first = reinterpret_cast<const T*>(bytes);
        values.assign(first, first + count);
      } else if (values.resize(count); count != 0) {
        std::memcpy(values.data(), bytes, count * sizeof(T));
      }
      return {};
    }
  }

  template <class T>
  caf::error objects(std::vector<T>& values) {
    std::size_t count = values.size();
    if constexpr (Base::writes_state)
      values.clear();
    auto failure = this->begin_sequence(count);
    for (std::size_t i = 0; !failure && i < count; ++i) {
      if constexpr (Base::writes_state)
        values.emplace_back();
      failure = visit(values[i]);
    }
    return failure;
  }
};

using bulk_serializer = bulk_inspector<caf::serializer, caf::serializer>;
using bulk_deserializer = bulk_inspector<byte_source, caf::deserializer>;
using inspection_result = caf::error;
using type_key = const std::type_info*;

template <class T>
type_key key_of_type() {
  return &typeid(T);
}

#endif

/// Saves and loads one type with those inspectors.
struct bulk_codec {
  template <class T>
  static bulk_codec of() {
    return {key_of_type<T>(),
            [](bulk_serializer& sink, const void* value) {
              return sink.visit(*static_cast<T*>(const_cast<void*>(value)));
            },
            [](bulk_deserializer& source, void* value) {
              return source.visit(*static_cast<T*>(value));
            }};
  }

  type_key type{};
  inspection_result (*save)(bulk_serializer&, const void*) = nullptr;
  inspection_result (*load)(bulk_deserializer&, void*) = nullptr;
};

void add_bulk_codecs(caf::actor_system_config& config, std::vector<bulk_codec> added);

template <class T>
void append_bulk_codec(std::vector<bulk_codec>& to) {
  if constexpr (std::is_class_v<T> && !std::is_empty_v<T>)
    to.push_back(bulk_codec::of<T>());
}

template <class IdBlock>
void add_bulk_codecs(caf::actor_system_config& config) {
  std::vector<bulk_codec> all;
  [&]<std::size_t... Offsets>(std::index_sequence<Offsets...>) {
    (append_bulk_codec<typename caf::type_by_id<IdBlock::begin + Offsets>::type>(all), ...);
  }(std::make_index_sequence<IdBlock::end - IdBlock::begin>{});
  add_bulk_codecs(config, std::move(all));
}

} // namespace tutti::detail
