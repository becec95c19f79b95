#pragma once

#include "interface.hpp"

namespace tutti::plugin::portals {

/// Where messages of one class arrive: overflow buffers that the library fills, and their events.
///
/// The library unlinks a buffer that has too little room left, and says when it is free. It is
/// appended again once its messages have been handled. Without a buffer, or with a full queue, flow
/// control disables the portal, and the senders learn that they must send again.
class inbox {
public:
  struct sizes {
    std::size_t buffers;
    std::size_t buffer_size;
    std::size_t longest_message;
    std::size_t events;
  };

  inbox() = default;
  inbox(const inbox&) = delete;
  ~inbox();

  int open(const network_interface& on, sizes wanted);
  ptl_pt_index_t index() const { return portal_.index(); }

  /// Adds events while `out` has room. Their data is valid until the next call.
  void poll(std::vector<event>& out);

private:
  struct buffer {
    std::unique_ptr<std::byte[]> memory;
    ptl_handle_me_t entry = PTL_INVALID_HANDLE;
    bool is_linked = false;
  };

  int append(buffer& empty);

  sizes sizes_{};
  event_queue events_;
  portal portal_;
  std::vector<buffer> buffers_;
  std::vector<buffer*> free_;
  bool may_be_disabled_ = false;
};

} // namespace tutti::plugin::portals
