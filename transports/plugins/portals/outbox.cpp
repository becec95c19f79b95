#include "outbox.hpp"

#include <algorithm>
#include <utility>

namespace tutti::plugin::portals {

namespace {

using namespace std::chrono_literals;

// An operation has at most two events, so the queue cannot overrun.
constexpr std::size_t most_pending = 2048;
constexpr std::size_t queue_size = 4 * most_pending;
constexpr int operations_for_a_peer = 64;

// The pause before a refused put is sent again. It doubles until one is taken.
constexpr steady_clock::duration first_pause = 20us;
constexpr steady_clock::duration longest_pause = 5ms;

byte_view text_of(ptl_ni_fail_t failure) {
  const std::string_view text = failure == PTL_NI_UNDELIVERABLE ? "Portals cannot reach the peer"
                                : failure == PTL_NI_DROPPED
                                    ? "the peer has no such memory or portal"
                                    : "Portals has refused the operation";
  return std::as_bytes(std::span{text});
}

} // namespace

// One descriptor covers the address space, so an offset is an address and nothing is registered.
int outbox::open(const network_interface& on) {
  on_ = &on;
  if (const int code = events_.open(on, queue_size); code != PTL_OK)
    return code;
  const ptl_md_t everything{
      .length = PTL_SIZE_MAX, .eq_handle = events_.handle(), .ct_handle = PTL_CT_NONE};
  return PtlMDBind(on.handle, &everything, &all_memory_);
}

// What an operation that has not ended may still use is never freed.
outbox::~outbox() {
  if (!operations_.empty()) {
    events_.keep_for_good();
    static_cast<void>(new auto(std::move(operations_)));
  } else if (!PtlHandleIsEqual(all_memory_, PTL_INVALID_HANDLE)) {
    PtlMDRelease(all_memory_);
  }
}

outbox::destination& outbox::add(ptl_process_t process, ptl_pt_index_t memory) {
  destination& fresh = destinations_.emplace_back();
  fresh.process = process;
  if (on_->is_emulated)
    fresh.contact.emplace(*on_, process, memory);
  return fresh;
}

// Portals cannot cancel. An adapter ends every operation by itself, whereas the reference library
// waits for ever for a dead peer, but has by then no hold on the caller's memory.
void outbox::remove(destination& gone) {
  gone.next = gone.jobs.end();
  const auto limit = steady_clock::now() + time_to_close;
  while (!on_->is_emulated && gone.pending > std::ssize(gone.refused) &&
         steady_clock::now() < limit)
    take_events();
  if (!on_->is_emulated && gone.pending > std::ssize(gone.refused))
    report_broken(ended_, "Portals does not end the operations of a lost peer");
  for (const operation* each : gone.refused)
    operations_.erase(each->place);
  for (operation& each : operations_)
    if (each.to == &gone)
      each.to = nullptr;
  pending_ -= gone.pending;
  std::erase(waiting_, &gone);
  destinations_.remove_if([&](const destination& each) { return &each == &gone; });
}

// -- Starting ------------------------------------------------------------------------------------

void outbox::start(destination& to, job fresh) {
  fresh.length = fresh.rest.size();
  if (on_->is_emulated && fresh.kind == job::type::send &&
      fresh.length > reference_library::longest_inline &&
      fresh.length < reference_library::shortest_attached) {
    fresh.padded.resize(reference_library::shortest_attached);
    std::ranges::copy(fresh.rest, fresh.padded.begin());
    fresh.rest = fresh.padded;
  }
  const auto added = to.jobs.insert(to.jobs.end(), std::move(fresh));
  if (to.next == to.jobs.end())
    to.next = added;
  advance(to);
}

void outbox::advance(destination& to) {
  if (!to.refused.empty() && steady_clock::now() >= to.resend_at)
    for (operation* each : std::exchange(to.refused, {}))
      issue(*each);
  int most = operations_for_a_peer;
  if (to.contact)
    most = to.contact->is_made() ? reference_library::operations_for_a_peer : 0;
  while (to.next != to.jobs.end() && to.refused.empty() && to.pending < most &&
         pending_ < most_pending)
    issue(cut_next(to));
  if ((to.next != to.jobs.end() || !to.refused.empty()) && !std::exchange(to.is_waiting, true))
    waiting_.push_back(&to);
}

outbox::operation& outbox::cut_next(destination& to) {
  job& work = *to.next;
  const auto place = operations_.insert(operations_.end(),
                                        {&to, to.next, work.rest, work.key, work.remote_offset});
  operation& op = *place;
  op.place = place;
  if (on_->is_emulated && work.kind != job::type::send) {
    using namespace reference_library;
    op.key += op.remote_offset / stripe;
    op.remote_offset %= stripe;
    const auto size = std::min(op.local.size(), stripe - op.remote_offset);
    const auto from_start = work.kind == job::type::read ? op.remote_offset : 0;
    const bool is_inline = size <= longest_inline || from_start + size < shortest_attached;
    op.local = op.local.first(is_inline ? std::min(size, longest_inline) : size);
    if (work.kind == job::type::read)
      op.staging.resize(op.local.size() + (is_inline ? 0 : std::exchange(op.remote_offset, 0)));
  }
  work.rest = work.rest.subspan(op.local.size());
  work.remote_offset += op.local.size();
  if (work.rest.empty())
    ++to.next;
  ++work.pending;
  ++to.pending;
  ++pending_;
  return op;
}

void outbox::issue(operation& op) {
  const std::span<std::byte> local = op.staging.empty() ? op.local : op.staging;
  const auto address = reinterpret_cast<std::uintptr_t>(local.data());
  const job& work = *op.of;
  const int code = work.kind == job::type::read
                       ? PtlGet(all_memory_, address, local.size(), op.to->process, work.portal,
                                op.key, op.remote_offset, &op)
                       : PtlPut(all_memory_, address, local.size(), PTL_ACK_REQ, op.to->process,
                                work.portal, op.key, op.remote_offset, &op, work.length);
  if (code != PTL_OK)
    end(op, PTL_NI_OP_VIOLATION);
}

// -- Ending --------------------------------------------------------------------------------------

void outbox::take_events() {
  ptl_event_t next{};
  while (take_event(events_, next, ended_))
    on_event(next);
}

// After a send event that says that a put cannot be delivered, no acknowledgement follows.
void outbox::on_event(const ptl_event_t& what) {
  if (what.type == PTL_EVENT_SEND && what.ni_fail_type != PTL_NI_UNDELIVERABLE)
    return;
  operation& op = *static_cast<operation*>(what.user_ptr);
  if (op.to == nullptr) {
    operations_.erase(op.place);
    return;
  }
  destination& to = *op.to;
  if (what.ni_fail_type == PTL_NI_PT_DISABLED) {
    if (to.refused.empty()) {
      to.pause = std::clamp(2 * to.pause, first_pause, longest_pause);
      to.resend_at = steady_clock::now() + to.pause;
    }
    to.refused.push_back(&op);
    if (!std::exchange(to.is_waiting, true))
      waiting_.push_back(&to);
    return;
  }
  to.pause = {};
  const bool is_cut_short =
      what.ni_fail_type == PTL_NI_OK && what.mlength < std::max(op.local.size(), op.staging.size());
  if (what.ni_fail_type == PTL_NI_OK && !is_cut_short && !op.staging.empty())
    std::ranges::copy(std::span{op.staging}.last(op.local.size()), op.local.begin());
  end(op, is_cut_short ? PTL_NI_DROPPED : what.ni_fail_type);
}

void outbox::end(operation& op, ptl_ni_fail_t failure) {
  destination& to = *op.to;
  const auto work = op.of;
  operations_.erase(op.place);
  --pending_;
  --to.pending;
  if (failure != PTL_NI_OK)
    work->failure = failure;
  if (--work->pending != 0 || !work->rest.empty())
    return;
  ended_.push_back(work->failure == PTL_NI_OK
                       ? event{event::type::finished, {}, work->request}
                       : event{event::type::failed, text_of(work->failure), work->request});
  to.jobs.erase(work);
}

void outbox::poll(std::vector<event>& out) {
  take_events();
  for (destination* each : std::exchange(waiting_, {})) {
    each->is_waiting = false;
    advance(*each);
  }
  const auto count =
      std::min(ended_.size(), events_per_poll - std::min(out.size(), events_per_poll));
  out.insert(out.end(), ended_.begin(), ended_.begin() + count);
  ended_.erase(ended_.begin(), ended_.begin() + count);
}

} // namespace tutti::plugin::portals
