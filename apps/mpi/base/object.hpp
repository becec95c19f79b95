#pragma once

// The objects behind handles, and their reference counts. A predefined handle is a small number,
// and any other is the address of its object.

#include "apps/mpi/base/errors.hpp"

#include <boost/smart_ptr/intrusive_ptr.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <set>
#include <vector>

namespace tutti::detail::mpi {

/// `no_file` is `MPI_FILE_NULL`, which has an error handler.
enum class object_kind : std::uint8_t {
  comm,
  group,
  type,
  op,
  info,
  handler,
  message,
  window,
  file,
  session,
  no_file
};

/// Which threads count an object's references. Each request refers to its communicator, so an
/// atomic count would slow down each message. Predefined objects are not counted at all.
enum class sharing : std::uint8_t { nobody, one_thread_at_a_time, all_threads };

/// The base of all that a handle can stand for, except requests.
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

/// The predefined objects, by their handles' values. Communicators are here only while MPI runs.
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

/// The object behind a handle. Fails unless there is one, of the kind `wanted`.
[[gnu::always_inline]] inline object& checked_object(void* handle, object_kind wanted) {
  object* const found = find_object(handle);
  if (found == nullptr || found->kind != wanted) [[unlikely]]
    fail_handle(wanted);
  return *found;
}

/// The same as its own class `T`, which has a constant `own_kind` and a type `handle_type`.
template <class T>
[[gnu::always_inline]] inline T& object_of(typename T::handle_type handle) {
  return static_cast<T&>(checked_object(handle, T::own_kind));
}

template <class T>
typename T::handle_type handle_of(const T& of) {
  return static_cast<typename T::handle_type>(of.handle);
}

/// Gives the program a handle, which holds a reference until `take_handle`.
template <class T>
void return_handle(typename T::handle_type* into, ref<T> made) {
  auto& handle = pointee(into);
  handle = handle_of(*made.detach());
}

/// Takes the program's reference, and leaves `null` in its place.
template <class T>
ref<T> take_handle(typename T::handle_type* handle, typename T::handle_type null) {
  T& taken = object_of<T>(pointee(handle));
  *handle = null;
  return {&taken, false};
}

/// Guards all state that is seldom used, such as names and attributes. No user's code runs under
/// it.
inline constinit std::mutex global_mutex;

/// The one `T` of the process. It is never destroyed, since a program may call MPI while it exits.
template <class T>
[[gnu::always_inline]] inline T& never_destroyed() {
  // Not on the heap: after computing, each pointer that a call follows is a cache miss.
  alignas(T) static std::array<std::byte, sizeof(T)> room;
  [[maybe_unused]] static const T* const made = ::new (room.data()) T;
  return *std::launder(reinterpret_cast<T*>(room.data()));
}

/// Keeps an item in a process-wide set for as long as this lives, so that `MPI_Finalize` finds it.
template <class T>
class registration {
public:
  explicit registration(T& item) : item_(&item) {
    const std::scoped_lock lock{mutex_};
    never_destroyed<std::set<T*>>().insert(item_);
  }
  registration(const registration&) = delete;
  ~registration() {
    const std::scoped_lock lock{mutex_};
    never_destroyed<std::set<T*>>().erase(item_);
  }

  /// `visit` must neither make nor destroy an item.
  static void for_each(auto visit) {
    const std::scoped_lock lock{mutex_};
    for (T* item : never_destroyed<std::set<T*>>())
      visit(*item);
  }

private:
  static inline constinit std::mutex mutex_;
  T* item_;
};

} // namespace tutti::detail::mpi
