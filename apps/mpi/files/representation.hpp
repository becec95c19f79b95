#pragma once

#include "apps/mpi/datatypes/buffer.hpp"

#include <functional>

namespace tutti::detail::mpi {

/// How data is stored in a file: "native", "internal", "external32", or a way that the program has
/// registered. It lasts as long as the process.
struct representation {
  /// Converts between `count` elements in the program's memory and their `stored` form.
  using conversion =
      std::function<void(void* memory, MPI_Count count, const type_object& type, byte_span stored)>;

  static const representation& named(const char* name);

  bool is_native() const { return !basic_size; }

  /// The size of a type's data in the file.
  MPI_Count size_of(const type_object& type) const;

  /// The type as it lies in the file. Displacements in elements follow the stored sizes, and those
  /// in bytes stay.
  ref<type_object> in_file(type_object& type) const;

  std::string name;
  // These are empty if data is stored as it is in memory.
  std::function<MPI_Count(const type_object& basic)> basic_size;
  conversion load;
  conversion store;
};

} // namespace tutti::detail::mpi
