#include "apps/mpi/base/attributes.hpp"

#include <functional>
#include <map>

namespace tutti::detail::mpi {

struct keyval {
  int number = 0;
  object_kind kind;
  /// Each returns an error code. `copy` sets `flag` if the copy is to have the attribute.
  std::function<int(void* handle, int key, void* value, void** copied, int* flag)> copy;
  std::function<int(void* handle, int key, void* value)> remove;
};

namespace {

struct keyvals {
  int next = 1024;
  /// A key that the program has freed stays valid while an attribute has it.
  std::map<int, std::weak_ptr<const keyval>> by_number;
  std::map<int, std::shared_ptr<const keyval>> not_freed;
};

template <class Handle>
void create_key(object_kind kind, int (*copy)(Handle, int, void*, void*, void*, int*),
                int (*remove)(Handle, int, void*, void*), int* into, void* state) {
  auto made = std::make_shared<keyval>(keyval{.kind = kind});
  made->copy = [copy, state](void* handle, int key, void* value, void** copied, int* flag) {
    // The predefined functions are the numbers 0, which copies nothing, and 1.
    if (const auto number = reinterpret_cast<std::uintptr_t>(copy); number <= 1) {
      *copied = value;
      *flag = static_cast<int>(number);
      return int{MPI_SUCCESS};
    }
    return copy(static_cast<Handle>(handle), key, state, value, copied, flag);
  };
  made->remove = [remove, state](void* handle, int key, void* value) {
    return remove != nullptr ? remove(static_cast<Handle>(handle), key, value, state) : MPI_SUCCESS;
  };
  const std::scoped_lock lock{global_mutex};
  auto& all = never_destroyed<keyvals>();
  pointee(into) = made->number = all.next++;
  all.by_number.emplace(made->number, made);
  all.not_freed.emplace(made->number, made);
}

std::shared_ptr<const keyval> key_for(object_kind kind, int number) {
  const std::scoped_lock lock{global_mutex};
  const auto& all = never_destroyed<keyvals>().by_number;
  const auto found = all.find(number);
  auto key = found != all.end() ? found->second.lock() : nullptr;
  if (!key || key->kind != kind)
    fail(MPI_ERR_KEYVAL, "{} is no key that the program has made for this kind of object", number);
  return key;
}

void free_key(object_kind kind, int* number) {
  key_for(kind, pointee(number));
  const std::scoped_lock lock{global_mutex};
  auto& all = never_destroyed<keyvals>();
  all.not_freed.erase(*number);
  if (all.by_number[*number].expired())
    all.by_number.erase(*number);
  *number = MPI_KEYVAL_INVALID;
}

std::optional<void*> find_attribute(const annotated_object& owner, int number) {
  const std::scoped_lock lock{global_mutex};
  for (const auto& [key, value] : owner.attributes)
    if (key->number == number)
      return value;
  return {};
}

void remove_attribute(annotated_object& owner, const keyval& key) {
  const auto value = find_attribute(owner, key.number);
  if (!value)
    return;
  if (const int code = key.remove(owner.handle, key.number, *value); code != MPI_SUCCESS)
    fail(code, "the delete function of the key {} has failed", key.number);
  const std::scoped_lock lock{global_mutex};
  std::erase_if(owner.attributes, [&](const auto& each) { return each.key.get() == &key; });
}

void set_attribute(annotated_object& owner, int number, void* value) {
  const auto key = key_for(owner.kind, number);
  remove_attribute(owner, *key);
  const std::scoped_lock lock{global_mutex};
  owner.attributes.push_back({key, value});
}

void get_attribute(annotated_object& owner, int number, void* into, int* flag) {
  auto value = owner.own_attribute(number);
  if (!value)
    value = find_attribute(owner, number);
  if (!value)
    key_for(owner.kind, number);
  pointee(flag) = value.has_value();
  if (value)
    pointee(static_cast<void**>(into)) = *value;
}

void set_name(annotated_object& owner, const char* name) {
  const std::string_view given = &pointee(name);
  const std::scoped_lock lock{global_mutex};
  owner.name = given.substr(0, given.find_last_not_of(' ') + 1);
}

annotated_object& annotated(void* handle, object_kind kind) {
  return static_cast<annotated_object&>(checked_object(handle, kind));
}

void get_name(void* handle, object_kind kind, char* into, int* length) {
  const std::map<void*, std::string> nulls{{MPI_COMM_NULL, "MPI_COMM_NULL"},
                                           {MPI_DATATYPE_NULL, "MPI_DATATYPE_NULL"},
                                           {MPI_WIN_NULL, "MPI_WIN_NULL"}};
  const std::string& name =
      nulls.contains(handle) ? nulls.at(handle) : annotated(handle, kind).name;
  const std::scoped_lock lock{global_mutex};
  pointee(length) = store_text(into, MPI_MAX_OBJECT_NAME, name);
}

namespace calls {

// The calls are the same for the three kinds of object.
#define TUTTI_ANNOTATED(prefix, kind)                                                              \
  void prefix##_create_keyval(auto copy, auto remove, int* into, void* state) {                    \
    create_key(object_kind::kind, copy, remove, into, state);                                      \
  }                                                                                                \
  void prefix##_free_keyval(int* key) {                                                            \
    free_key(object_kind::kind, key);                                                              \
  }                                                                                                \
  void prefix##_set_attr(auto owner, int key, void* value) {                                       \
    set_attribute(annotated(owner, object_kind::kind), key, value);                                \
  }                                                                                                \
  void prefix##_get_attr(auto owner, int key, void* into, int* flag) {                             \
    get_attribute(annotated(owner, object_kind::kind), key, into, flag);                           \
  }                                                                                                \
  void prefix##_delete_attr(auto owner, int key) {                                                 \
    remove_attribute(annotated(owner, object_kind::kind), *key_for(object_kind::kind, key));       \
  }                                                                                                \
  void prefix##_set_name(auto owner, const char* name) {                                           \
    set_name(annotated(owner, object_kind::kind), name);                                           \
  }                                                                                                \
  void prefix##_get_name(auto owner, char* into, int* length) {                                    \
    get_name(owner, object_kind::kind, into, length);                                              \
  }

TUTTI_ANNOTATED(comm, comm)
TUTTI_ANNOTATED(type, type)
TUTTI_ANNOTATED(win, window)

#undef TUTTI_ANNOTATED

constexpr auto keyval_create = comm_create_keyval<MPI_Copy_function*, MPI_Delete_function*>;
constexpr auto keyval_free = comm_free_keyval;
constexpr auto attr_put = comm_set_attr<MPI_Comm>;
constexpr auto attr_get = comm_get_attr<MPI_Comm>;
constexpr auto attr_delete = comm_delete_attr<MPI_Comm>;

} // namespace calls

} // namespace

void annotated_object::copy_attributes_to(annotated_object& copy) const {
  std::unique_lock lock{global_mutex};
  const auto originals = attributes;
  lock.unlock();
  for (const auto& [key, value] : originals) {
    void* copied = nullptr;
    int flag = 0;
    if (const int code = key->copy(handle, key->number, value, &copied, &flag)) {
      copy.delete_attributes();
      fail(code, "the copy function of the key {} has failed", key->number);
    }
    if (flag != 0)
      copy.attributes.push_back({key, copied});
  }
}

// The newest attribute goes first, as `MPI_Finalize` promises for `MPI_COMM_SELF`.
void annotated_object::delete_attributes() {
  while (!attributes.empty()) {
    const auto key = attributes.back().key;
    remove_attribute(*this, *key);
  }
}

} // namespace tutti::detail::mpi

#include "attributes.entries"
