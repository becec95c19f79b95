#include "actors/core/operation.hpp"

#include "actors/core/node_context.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

const char* verb(operation_kind kind) {
  switch (kind) {
  case operation_kind::send:
  case operation_kind::synchronous_send:
    return "send to";
  case operation_kind::active_send:
    return "active message to";
  case operation_kind::recall:
    return "recall from";
  case operation_kind::flush:
    return "flush to";
  case operation_kind::probe:
  case operation_kind::matched_probe:
    return "probe for";
  case operation_kind::put:
  case operation_kind::synchronous_put:
    return "put to";
  case operation_kind::get:
    return "get from";
  default:
    return "receive from";
  }
}

} // namespace

observer& discarding_observer() {
  struct releaser final : observer {
    void on_ended(operation& op) override { intrusive_ptr_release(&op); }
  };
  // Never destroyed, since a node may still run while the program exits.
  static auto& only = *new releaser;
  return only;
}

fault fault::of(interruption why) {
  if (why == interruption::deadline)
    return {errc::timed_out, "deadline passed"};
  if (why == interruption::revoke)
    return {errc::revoked, "the communicator was revoked"};
  return {errc::cancelled, "cancelled"};
}

operation::extras::extras(operation& of) : alarm([&of] { of.interrupt(interruption::deadline); }) {}

operation::extras& operation::more() {
  if (!rare)
    rare = std::make_unique<extras>(*this);
  return *rare;
}

std::string operation::describe() const {
  if (address.peer != envelope::any_peer)
    return fmt::format("{} {}", verb(kind), node->peers().describe(address.peer));
  return fmt::format("{} any rank", verb(kind));
}

region operation::shaped_region(const untyped_buffer& given, layout& store) {
  if (auto why = misfit(*given.shape, given.bytes.size())) {
    fail({errc::invalid_argument, std::move(*why)});
    return {};
  }
  const auto size = given.shape->size().value();
  if (const auto start = contiguous_start(*given.shape))
    return {given.bytes.data() + *start, size};
  store = *given.shape;
  return {given.bytes.data(), size, &store};
}

void operation::fail(errc code, const char* cause) {
  fail({code, cause});
}

error operation::error_for(const fault& why) const {
  std::optional<rank> culprit;
  if (address.peer != envelope::any_peer)
    culprit = rank_of(address.peer);
  return {why.code, describe(), why.cause, culprit};
}

void operation::fail(const fault& why) {
  fail(error_for(why));
}

void operation::fail(const fault& why, std::optional<rank> culprit) {
  fail(error{why.code, describe(), why.cause, culprit});
}

void operation::fail(error why) {
  more().failure = std::move(why);
  end(phase::failed);
}

[[gnu::noinline]] void operation::end_slow(phase how) {
  if (rare)
    rare->alarm.stop();
  observer* const waiting = watcher;
  progress.store(how, std::memory_order_release);
  if (waiting != nullptr)
    waiting->on_ended(*this);
}

[[gnu::noinline]] void operation::release_slow() noexcept {
  if (references_.load(std::memory_order_acquire) == 1 ||
      references_.fetch_sub(1, std::memory_order_acq_rel) == 1)
    delete this;
}

void operation::fail_truncated() {
  fail({errc::truncated, fmt::format("a message of {} bytes does not fit a buffer of {}",
                                     found.size.value(), data.size)});
}

} // namespace tutti::detail
