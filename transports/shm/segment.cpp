#include "transports/shm/segment.hpp"

#include "runtime/base/failure.hpp"
#include "transports/handshake/handshake_message.hpp"
#include "transports/shm/memory_file.hpp"

#include <sys/mman.h>

namespace tutti::detail::shm {

namespace {

constexpr const char* attaching = "attach shared memory";

result<mapped_segment> map_segment(const unique_fd& file) {
  return map_memory_file(file.get(), sizeof(segment)).map([](void* memory) {
    return mapped_segment{static_cast<segment*>(memory)};
  });
}

} // namespace

void unmapper::operator()(segment* mapped) const {
  ::munmap(mapped, sizeof(segment));
}

result<mapped_segment> offer_segment(int socket) {
  const auto file = create_memory_file(sizeof(segment));
  auto mapped = file.and_then(map_segment);
  if (!mapped)
    return mapped;
  if (const auto sent = send_file(socket, file->get(), protocol_version, nullptr); !sent)
    return tl::unexpected{sent.error()};
  return mapped;
}

result<mapped_segment> take_segment(int socket) {
  return receive_file(socket).and_then([](const auto& got) -> result<mapped_segment> {
    if (!got)
      return nullptr;
    if (got->truncated)
      return os_failure(attaching, EMFILE);
    if (!got->file)
      return failure(errc::protocol_error, attaching, "none was passed");
    if (got->label != protocol_version)
      return failure(errc::incompatible, attaching, "it is of another version");
    return map_segment(got->file);
  });
}

} // namespace tutti::detail::shm
