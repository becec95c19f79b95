#pragma once

#include "reference_library.hpp"

#include <list>
#include <optional>

namespace tutti::plugin::portals {

/// The sender's side: it starts puts and gets, follows their events, and sends again what flow
/// control has refused. Only a refused put is repeated, so none arrives twice.
class outbox {
public:
  /// A message, or a read or a write of registered memory.
  struct job {
    enum class type : std::uint8_t { send, read, write };

    type kind;
    ptl_pt_index_t portal;
    ptl_match_bits_t key;
    std::uint64_t remote_offset;
    /// What has yet to be started.
    std::span<std::byte> rest;
    request_context* request;
    /// A message with its padding, if it needs any.
    std::vector<std::byte> padded;
    std::size_t length = 0;
    int pending = 0;
    ptl_ni_fail_t failure = PTL_NI_OK;
  };

  struct destination;

  outbox() = default;
  outbox(const outbox&) = delete;
  ~outbox();

  int open(const network_interface& on);

  /// `memory` is the portal of that process for reads and writes.
  destination& add(ptl_process_t process, ptl_pt_index_t memory);

  /// Drops its jobs, and waits for those that the adapter has begun.
  void remove(destination& gone);

  void start(destination& to, job fresh);

  /// Adds events while `out` has room.
  void poll(std::vector<event>& out);

private:
  /// One put or get. A job on the reference library may need several.
  struct operation {
    /// Null once that has been removed.
    destination* to;
    std::list<job>::iterator of;
    std::span<std::byte> local;
    ptl_match_bits_t key;
    std::uint64_t remote_offset;
    /// Where a get on the reference library lands. Its end goes to `local`.
    std::vector<std::byte> staging;
    std::list<operation>::iterator place;
  };

public:
  struct destination {
    ptl_process_t process;
    std::optional<reference_library::first_contact> contact;
    std::list<job> jobs;
    /// The first job with something left to start.
    std::list<job>::iterator next = jobs.end();
    int pending = 0;
    std::vector<operation*> refused;
    steady_clock::time_point resend_at;
    steady_clock::duration pause{};
    bool is_waiting = false;
  };

private:
  void advance(destination& to);
  operation& cut_next(destination& to);
  void issue(operation& op);
  void on_event(const ptl_event_t& what);
  void end(operation& op, ptl_ni_fail_t failure);
  void take_events();

  const network_interface* on_ = nullptr;
  event_queue events_;
  ptl_handle_md_t all_memory_ = PTL_INVALID_HANDLE;
  std::list<destination> destinations_;
  /// Those that wait for room, or to send again.
  std::vector<destination*> waiting_;
  std::list<operation> operations_;
  std::size_t pending_ = 0;
  std::vector<event> ended_;
};

} // namespace tutti::plugin::portals
