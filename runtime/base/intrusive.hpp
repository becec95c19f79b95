#pragma once

#include <boost/intrusive/list.hpp>

#include <memory>

namespace tutti::detail {

/// The base of an object that can be in one `linked_list`. It leaves by `unlink()`, or when it is
/// destroyed.
using list_member =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// A list that neither allocates nor owns.
template <class T>
struct linked_list : boost::intrusive::list<T, boost::intrusive::constant_time_size<false>> {
  /// One test, where Boost's has two.
  bool empty() const { return this->begin() == this->end(); }
};

/// A list that deletes what it still holds when it dies. Deleting an element removes it.
template <class T>
struct owning_list : linked_list<T> {
  owning_list() = default;
  owning_list(const owning_list&) = delete;
  owning_list& operator=(const owning_list&) = delete;
  ~owning_list() { delete_all(); }

  template <class... Args>
  T& emplace_back(Args&&... args) {
    this->push_back(*new T{std::forward<Args>(args)...});
    return this->back();
  }

  void erase(T& element) { delete &element; }
  void delete_all() { this->clear_and_dispose(std::default_delete<T>{}); }
};

template <class T>
T& take_front(linked_list<T>& list) {
  T& first = list.front();
  list.pop_front();
  return first;
}

} // namespace tutti::detail
