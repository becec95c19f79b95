#pragma once

#include <tutti/transport_plugin.hpp>

#include <chrono>
#include <thread>

#include <portals4.h>

namespace tutti::plugin::portals {

using std::chrono::steady_clock;

inline tl::unexpected<std::string> refusal(const std::string& what, int code) {
  return tl::unexpected{"Portals cannot " + what + " (error " + std::to_string(code) + ")"};
}

/// The network interface of one adapter, which the ports of a process share.
struct network_interface {
  ptl_handle_ni_t handle = PTL_INVALID_HANDLE;
  ptl_process_t id{};
  ptl_ni_limits_t limits{};
  /// Whether this is the reference library over UDP, whose faults `reference_library.hpp` lists.
  bool is_emulated = false;
  /// Only if emulated: the source of empty puts, whose end nobody hears of.
  ptl_handle_md_t no_memory = PTL_INVALID_HANDLE;
};

/// Makes an entry that takes the operations of any process.
inline ptl_me_t entry_for(std::span<std::byte> memory, unsigned options) {
  ptl_me_t made{};
  made.start = memory.data();
  made.length = memory.size();
  made.ct_handle = PTL_CT_NONE;
  made.uid = PTL_UID_ANY;
  made.options = options | PTL_ME_EVENT_LINK_DISABLE;
  made.match_id.phys = {PTL_NID_ANY, PTL_PID_ANY};
  return made;
}

inline constexpr std::chrono::seconds time_to_close{2};

/// Returns true when no operation uses the entry any more, or false at `limit`.
inline bool unlink(ptl_handle_me_t entry,
                   steady_clock::time_point limit = steady_clock::time_point::max()) {
  for (; PtlMEUnlink(entry) == PTL_IN_USE; std::this_thread::yield())
    if (steady_clock::now() >= limit)
      return false;
  return true;
}

class event_queue {
public:
  event_queue() = default;
  event_queue(const event_queue&) = delete;
  ~event_queue() {
    if (is_freed_)
      PtlEQFree(handle_);
  }

  int open(const network_interface& on, std::size_t size) {
    const int code = PtlEQAlloc(on.handle, size, &handle_);
    // The reference library may report to a queue that nothing refers to any more.
    is_freed_ = code == PTL_OK && !on.is_emulated;
    return code;
  }

  void keep_for_good() { is_freed_ = false; }

  ptl_handle_eq_t handle() const { return handle_; }

private:
  ptl_handle_eq_t handle_ = PTL_INVALID_HANDLE;
  bool is_freed_ = false;
};

/// An entry of the portal table.
class portal {
public:
  portal() = default;
  portal(const portal&) = delete;
  ~portal() {
    if (on_ != nullptr)
      PtlPTFree(on_->handle, index_);
  }

  int open(const network_interface& on, unsigned options, ptl_handle_eq_t events) {
    const int code = PtlPTAlloc(on.handle, options, events, PTL_PT_ANY, &index_);
    on_ = code == PTL_OK ? &on : nullptr;
    return code;
  }

  const network_interface& on() const { return *on_; }
  ptl_pt_index_t index() const { return index_; }

private:
  const network_interface* on_ = nullptr;
  ptl_pt_index_t index_ = 0;
};

/// Adds the event that ends the use of a port.
inline void report_broken(std::vector<event>& out, std::string_view lasting_cause) {
  out.push_back({event::type::broken, std::as_bytes(std::span{lasting_cause})});
}

/// Takes the next event, if there is one. If the queue has overrun, it says so in `out`.
inline bool take_event(const event_queue& from, ptl_event_t& next, std::vector<event>& out) {
  const int code = PtlEQGet(from.handle(), &next);
  if (code != PTL_OK && code != PTL_EQ_EMPTY)
    report_broken(out, code == PTL_EQ_DROPPED ? "Portals has dropped an event"
                                              : "Portals cannot read an event queue");
  return code == PTL_OK;
}

} // namespace tutti::plugin::portals
