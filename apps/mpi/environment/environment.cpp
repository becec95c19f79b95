// Versions, the host, memory and the clock: calls that need no node.

#include "apps/mpi/base/info.hpp"

#include <climits>

#include <cerrno>
#include <chrono>
#include <cstring>

#include <unistd.h>

namespace tutti::detail::mpi {

namespace {

double seconds(std::chrono::steady_clock::duration span) {
  return std::chrono::duration<double>{span}.count();
}

namespace calls {

void get_version(int* version, int* subversion) {
  pointee(version) = MPI_VERSION;
  pointee(subversion) = MPI_SUBVERSION;
}

void get_library_version(char* text, int* length) {
  pointee(length) = store_text(text, MPI_MAX_LIBRARY_VERSION_STRING, "Tutti " TUTTI_VERSION);
}

void get_processor_name(char* text, int* length) {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), HOST_NAME_MAX) != 0)
    fail(MPI_ERR_OTHER, "cannot get the host's name: {}", std::strerror(errno));
  pointee(length) = store_text(text, MPI_MAX_PROCESSOR_NAME, name.data());
}

void get_hw_resource_info(MPI_Info* into) {
  return_handle(into, make<info_object>());
}

void abi_get_version(int* major, int* minor) {
  pointee(major) = MPI_ABI_VERSION;
  pointee(minor) = MPI_ABI_SUBVERSION;
}

void abi_get_info(MPI_Info* into) {
  return_handle(into, make<info_object>(info_object::pairs{
                          {"mpi_aint_size", std::to_string(sizeof(MPI_Aint))},
                          {"mpi_count_size", std::to_string(sizeof(MPI_Count))},
                          {"mpi_offset_size", std::to_string(sizeof(MPI_Offset))}}));
}

// These two say that no Fortran binding has described itself.

void abi_get_fortran_info(MPI_Info* into) {
  pointee(into) = MPI_INFO_NULL;
}

void abi_get_fortran_booleans(int, void*, void*, int* is_set) {
  pointee(is_set) = 0;
}

void alloc_mem(MPI_Aint size, MPI_Info info, void* into) {
  auto& base = pointee(static_cast<void**>(into));
  if (size < 0)
    fail(MPI_ERR_ARG, "the size is {}", size);
  const auto wanted = hint(info, "mpi_minimum_memory_alignment").value_or("");
  const auto alignment = std::max<std::size_t>(std::strtoull(wanted.c_str(), nullptr, 10), 64);
  if (const int why = ::posix_memalign(&base, alignment, std::max<MPI_Aint>(size, 1)))
    fail(why == ENOMEM ? MPI_ERR_NO_MEM : MPI_ERR_INFO_VALUE,
         "cannot allocate {} bytes at a multiple of {}", size, alignment);
}

void free_mem(void* base) {
  std::free(base);
}

// The call is there for profiling libraries to replace.
void pcontrol(int) {}

double wtime() {
  return seconds(std::chrono::steady_clock::now().time_since_epoch());
}

double wtick() {
  return seconds(std::chrono::steady_clock::duration{1});
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "environment.entries"
