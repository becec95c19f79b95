#pragma once

// What stands behind a handle. A predefined handle is a small number, and any other an address.

#include "apps/mpi/core/errors.hpp"

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <vector>

namespace tutti::detail::mpi {

enum class object_kind : std::uint8_t { comm, group, type, op, info, handler, message, window };

/// Who counts an object's references. Each of a message's requests has one to its communicator.
enum class sharing : std::uint8_t { nobody, one_thread_at_a_time, all_threads };

class object {
public:
  explicit object(object_kind what, sharing by = sharing::all_threads) : kind(what), shared(by) {}
  object(const object&) = delete;
  virtual ~object() = default;

  bool is_predefined() const { return shared == sharing::nobody; }

  friend void intrusive_ptr_add_ref(const object* of) { of->count(1); }
  friend void intrusive_ptr_release(const object* of) {
    if (of->count(-1) == 0)
      delete of;
  }

  const object_kind kind;
  sharing shared;
  void* handle = this;

private:
  long count(long change) const {
    if (shared == sharing::nobody) [[likely]]
      return 1;
    if (shared == sharing::all_threads)
      return references_.fetch_add(change, std::memory_order_acq_rel) + change;
    const long now = references_.load(std::memory_order_relaxed) + change;
    references_.store(now, std::memory_order_relaxed);
    return now;
  }

  mutable std::atomic<long> references_{0};
};

template <class T>
using ref = boost::intrusive_ptr<T>;

template <class T, class... Args>
ref<T> make(Args&&... args) {
  return new T(std::forward<Args>(args)...);
}

/// By the handle's value. Communicators are here only while MPI runs.
inline std::array<object*, 1024> predefined_objects{};

inline std::uintptr_t number_of(const void* handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

/// Makes `made` what `handle` stands for. It is never freed.
void predefine(void* handle, object* made);

inline object* find_object(void* handle) {
  return number_of(handle) < predefined_objects.size() ? predefined_objects[number_of(handle)]
                                                       : static_cast<object*>(handle);
}

[[noreturn, gnu::cold]] void fail_handle(object_kind wanted);

/// The object behind a handle. Its class `T` has a constant `own_kind` and a type `handle_type`.
template <class T>
[[gnu::always_inline]] inline T& object_of(typename T::handle_type handle) {
  object* const found = find_object(handle);
  if (found == nullptr || found->kind != T::own_kind) [[unlikely]]
    fail_handle(T::own_kind);
  return static_cast<T&>(*found);
}

template <class T>
typename T::handle_type handle_of(const T& of) {
  return static_cast<typename T::handle_type>(of.handle);
}

/// Gives the program a handle, which holds a reference until `take_back`.
template <class T>
void hand_out(typename T::handle_type* into, ref<T> made) {
  auto& handle = pointee(into);
  handle = handle_of(*made.detach());
}

/// Takes the program's reference, and leaves `null` in its place.
template <class T>
ref<T> take_back(typename T::handle_type* handle, typename T::handle_type null) {
  T& taken = object_of<T>(pointee(handle));
  *handle = null;
  return {&taken, false};
}

/// Guards all that is seldom used, such as names and attributes. No user's code runs under it.
inline constinit std::mutex bookkeeping;

/// State that is never destroyed, since a program may call MPI while it exits.
template <class T>
T& lasting() {
  static T& only = *new T;
  return only;
}

struct keyval;

/// A communicator, a datatype or a window.
struct annotated_object : object {
  using object::object;

  struct attribute {
    std::shared_ptr<const keyval> key;
    void* value;
  };

  /// The value of an attribute that MPI defines, if this object has that one.
  virtual std::optional<void*> own_attribute(int /*key*/) { return {}; }

  /// These two call the keys' functions.
  void copy_attributes_to(annotated_object& copy) const;
  void delete_attributes();

  std::string name;
  std::vector<attribute> attributes;
};

struct handler_object final : object {
  static constexpr object_kind own_kind = object_kind::handler;
  using handle_type = MPI_Errhandler;

  handler_object() : object(own_kind) {}

  /// One of the two, unless the handler is predefined.
  MPI_Comm_errhandler_function* for_comm = nullptr;
  MPI_Win_errhandler_function* for_window = nullptr;
};

/// A communicator or a window.
struct error_owner : annotated_object {
  using annotated_object::annotated_object;

  void set_handler(MPI_Errhandler given);
  ref<handler_object> current_handler() const;

  /// Null until one is set, which stands for `MPI_ERRORS_ARE_FATAL`.
  ref<handler_object> handler;
};

error_owner& window_behind(MPI_Win handle);

/// A problem for the handler of another object than the call's own, such as a request's.
struct owned_problem : problem {
  ref<error_owner> owner;
};

struct info_object final : object {
  static constexpr object_kind own_kind = object_kind::info;
  using handle_type = MPI_Info;
  using pairs = std::vector<std::pair<std::string, std::string>>;

  explicit info_object(pairs given = {}) : object(own_kind), entries(std::move(given)) {}

  pairs entries;
};

/// The value of `key`, if `info` has it. `info` may be `MPI_INFO_NULL`.
std::optional<std::string> hint(MPI_Info info, std::string_view key);

} // namespace tutti::detail::mpi
