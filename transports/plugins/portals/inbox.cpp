#include "inbox.hpp"

#include <algorithm>
#include <utility>

namespace tutti::plugin::portals {

int inbox::open(const network_interface& on, sizes wanted) {
  sizes_ = wanted;
  int code = events_.open(on, wanted.events);
  if (code == PTL_OK)
    code = portal_.open(on, PTL_PT_FLOWCTRL, events_.handle());
  buffers_.resize(code == PTL_OK ? wanted.buffers : 0);
  for (buffer& each : buffers_) {
    each.memory = std::make_unique_for_overwrite<std::byte[]>(wanted.buffer_size);
    code = code == PTL_OK ? append(each) : code;
  }
  return code;
}

// The handle of a buffer that has unlinked itself may be another entry's by now, so the events that
// tell of that are read first.
inbox::~inbox() {
  if (buffers_.empty())
    return;
  // The reference library miscounts what is under way, and would wait for ever.
  if (!portal_.on().is_emulated)
    PtlPTDisable(portal_.on().handle, portal_.index());
  ptl_event_t next{};
  for (int code = PTL_OK; code == PTL_OK || code == PTL_EQ_DROPPED;)
    if (code = PtlEQGet(events_.handle(), &next); next.type == PTL_EVENT_AUTO_UNLINK)
      static_cast<buffer*>(next.user_ptr)->is_linked = false;
  // A buffer that the library does not let go of is left to it, so that the process can end.
  const auto limit = steady_clock::now() + time_to_close;
  for (buffer& each : buffers_) {
    if (each.is_linked && !unlink(each.entry, limit)) {
      static_cast<void>(each.memory.release());
      events_.keep_for_good();
    }
  }
}

// No entry on the priority list will ever claim a message, so the library need keep no header.
int inbox::append(buffer& empty) {
  ptl_me_t entry = entry_for({empty.memory.get(), sizes_.buffer_size},
                             PTL_ME_OP_PUT | PTL_ME_MANAGE_LOCAL | PTL_ME_MAY_ALIGN |
                                 PTL_ME_UNEXPECTED_HDR_DISABLE);
  entry.ignore_bits = ~ptl_match_bits_t{0};
  entry.min_free = sizes_.longest_message;
  const int code = PtlMEAppend(portal_.on().handle, portal_.index(), &entry, PTL_OVERFLOW_LIST,
                               &empty, &empty.entry);
  empty.is_linked = code == PTL_OK;
  return code;
}

void inbox::poll(std::vector<event>& out) {
  for (; !free_.empty(); free_.pop_back())
    if (append(*free_.back()) != PTL_OK)
      return report_broken(out, "Portals cannot append an overflow buffer");
  ptl_event_t next{};
  while (out.size() < events_per_poll) {
    if (!take_event(events_, next, out)) {
      if (free_.empty() && std::exchange(may_be_disabled_, false))
        PtlPTEnable(portal_.on().handle, portal_.index());
      return;
    }
    if (next.type == PTL_EVENT_PUT && next.ni_fail_type == PTL_NI_OK) {
      // The header has the length, since a message may be padded.
      out.push_back({event::type::message,
                     {static_cast<const std::byte*>(next.start),
                      std::min<std::size_t>(next.hdr_data, next.mlength)}});
    } else if (next.type == PTL_EVENT_PUT) {
      static constexpr std::string_view cause = "a message was lost on its way into a buffer";
      out.push_back({event::type::lost, std::as_bytes(std::span{cause})});
    } else if (next.type == PTL_EVENT_AUTO_UNLINK) {
      static_cast<buffer*>(next.user_ptr)->is_linked = false;
    } else if (next.type == PTL_EVENT_AUTO_FREE) {
      free_.push_back(static_cast<buffer*>(next.user_ptr));
    }
    // The reference library does not always say that it has disabled the portal.
    may_be_disabled_ |= next.type == PTL_EVENT_PT_DISABLED ||
                        (next.type == PTL_EVENT_AUTO_FREE && portal_.on().is_emulated);
  }
}

} // namespace tutti::plugin::portals
