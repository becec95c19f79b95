#include "apps/mpi/requests/status.hpp"

#include "apps/mpi/datatypes/datatype.hpp"

namespace tutti::detail::mpi {

namespace {

MPI_Count bytes_in(const MPI_Status* status) {
  MPI_Count bytes = 0;
  std::memcpy(&bytes, pointee(status).MPI_internal, sizeof bytes);
  return bytes;
}

/// A type's size, or its number of basic elements.
using measure = MPI_Count type_object::*;

/// Converts an `amount` of data of `type` from bytes to basic elements, or back. Returns nothing if
/// it ends within a basic element.
std::optional<MPI_Count> convert(const type_object& type, MPI_Count amount, measure from,
                                 measure to) {
  if (type.*from == 0)
    return amount == 0 ? std::optional<MPI_Count>{0} : std::nullopt;
  MPI_Count total = times(amount / type.*from, type.*to);
  amount %= type.*from;
  for (const auto& [count, part] : type.signature) {
    const MPI_Count taken = std::min(amount, count * (*part).*from);
    const auto more = convert(*part, taken, from, to);
    if (!more)
      return {};
    total += *more;
    amount -= taken;
    if (amount == 0)
      break;
  }
  return amount == 0 ? std::optional{total} : std::nullopt;
}

namespace calls {

void get_count(const MPI_Status* status, MPI_Datatype type, auto* count) {
  const MPI_Count bytes = bytes_in(status);
  const MPI_Count size = type_of(type).size;
  if (size == 0)
    store_count(count, bytes == 0 ? 0 : MPI_UNDEFINED);
  else
    store_count(count, bytes % size == 0 ? bytes / size : MPI_Count{MPI_UNDEFINED});
}

void get_elements(const MPI_Status* status, MPI_Datatype type, auto* count) {
  store_count(
      count, convert(type_of(type), bytes_in(status), &type_object::size, &type_object::basic_count)
                 .value_or(MPI_UNDEFINED));
}

void status_set_elements(MPI_Status* status, MPI_Datatype type, MPI_Count count) {
  if (count < 0)
    fail(MPI_ERR_COUNT, "the count is {}", count);
  const MPI_Count bytes =
      convert(type_of(type), count, &type_object::basic_count, &type_object::size).value_or(0);
  std::memcpy(pointee(status).MPI_internal, &bytes, sizeof bytes);
}

void test_cancelled(const MPI_Status* status, int* flag) {
  pointee(flag) = cancelled_flag(pointee(status));
}

void status_set_cancelled(MPI_Status* status, int flag) {
  cancelled_flag(pointee(status)) = flag != 0;
}

void status_get_source(const MPI_Status* status, int* source) {
  pointee(source) = pointee(status).MPI_SOURCE;
}

void status_get_tag(const MPI_Status* status, int* tag_value) {
  pointee(tag_value) = pointee(status).MPI_TAG;
}

void status_get_error(const MPI_Status* status, int* code) {
  pointee(code) = pointee(status).MPI_ERROR;
}

void status_set_source(MPI_Status* status, int source) {
  pointee(status).MPI_SOURCE = source;
}

void status_set_tag(MPI_Status* status, int tag_value) {
  pointee(status).MPI_TAG = tag_value;
}

void status_set_error(MPI_Status* status, int code) {
  pointee(status).MPI_ERROR = code;
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "status.entries"
