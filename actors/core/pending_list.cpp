#include "actors/core/pending_list.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

/// The last context is that of the large parts of actors' messages, whose tags mean nothing.
std::string place_of(const envelope& address) {
  if (address.context == context_id{UINT32_MAX})
    return "for an actor";
  return fmt::format("{}, {}", pending_list::name_of(address.context),
                     address.tag == envelope::any_tag ? "any tag"
                                                      : fmt::format("tag {}", address.tag));
}

std::string title_of(const operation& op) {
  const auto with_size = [&op](const char* noun) {
    return fmt::format("{} ({}, {} bytes)", noun, place_of(op.address), op.data.size);
  };
  switch (op.kind) {
  case operation_kind::flush:
    return "flush";
  case operation_kind::recall:
    return fmt::format("recall ({})", place_of(op.address));
  case operation_kind::active_send:
    return fmt::format("active message (handler {}, {} bytes)", op.address.tag, op.data.size);
  case operation_kind::probe:
  case operation_kind::matched_probe:
    return fmt::format("probe ({})", place_of(op.address));
  case operation_kind::send:
    return with_size("send");
  case operation_kind::synchronous_send:
    return with_size("synchronous send");
  case operation_kind::receive:
  case operation_kind::matched_receive:
    return with_size("receive");
  default:
    return op.describe();
  }
}

} // namespace

std::string pending_list::name_of(context_id context) {
  return context == context_id::world
             ? "world"
             : fmt::format("communicator {}", static_cast<std::uint32_t>(context));
}

void pending_list::add(pending_operation entry) {
  auto& all = out_.pending;
  if (all.size() == most_entries)
    out_.left_out += entry.count;
  else if (!all.empty() && all.back().what == entry.what && all.back().action == entry.action &&
           all.back().awaited == entry.awaited)
    all.back().count += entry.count;
  else
    all.push_back(std::move(entry));
}

void pending_list::add(const operation& op, const char* action, need needs) {
  if (op.traffic_class != traffic::user)
    return;
  if (out_.pending.size() == most_entries)
    ++out_.left_out;
  else if (op.address.peer == envelope::any_peer)
    add({title_of(op), action, {}, need::any_program});
  else
    add({title_of(op), action, {op.address.peer}, needs});
}

void pending_list::add_access(const char* noun, std::optional<std::uint64_t> offset,
                              std::uint64_t size, process_id target, const char* action) {
  const auto place = offset ? fmt::format("offset {}", *offset) : "a layout";
  add({fmt::format("{} ({}, {} bytes)", noun, place, size), action, {target}, need::pollers});
}

void pending_list::add_unreceived(const envelope& address, std::uint64_t size) {
  // Unexpected messages must not crowd out the operations.
  if (out_.pending.size() >= most_entries / 2)
    ++out_.left_out;
  else
    add({fmt::format("message ({}, {} bytes)", place_of(address), size),
         "",
         {address.peer},
         need::receive});
}

} // namespace tutti::detail
