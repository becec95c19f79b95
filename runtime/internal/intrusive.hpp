#pragma once

#include <boost/intrusive/list.hpp>

namespace tutti::detail {

/// Lets an object stand in one `linked_list`, which it leaves by `unlink()` or when it dies.
using list_member =
    boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

/// A list that neither allocates nor owns.
template <class T>
using linked_list = boost::intrusive::list<T, boost::intrusive::constant_time_size<false>>;

template <class T>
T& take_front(linked_list<T>& list) {
  T& first = list.front();
  list.pop_front();
  return first;
}

} // namespace tutti::detail
