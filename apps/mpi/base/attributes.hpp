#pragma once

#include "apps/mpi/base/object.hpp"

namespace tutti::detail::mpi {

struct keyval;

/// An object that has a name and attributes: a communicator, a datatype or a window.
struct annotated_object : object {
  using object::object;

  struct attribute {
    std::shared_ptr<const keyval> key;
    void* value;
  };

  /// The value of an attribute that MPI defines, if this object has that one.
  virtual std::optional<void*> own_attribute(int /*key*/) { return {}; }

  /// These two call the copy and delete functions that the program gave for each key.
  void copy_attributes_to(annotated_object& copy) const;
  void delete_attributes();

  std::string name;
  std::vector<attribute> attributes;
};

} // namespace tutti::detail::mpi
