#pragma once

#include <tutti/detail/collective_kind.hpp>
#include <tutti/reducer.hpp>

#include <tl/expected.hpp>

#include <memory>
#include <optional>
#include <span>
#include <string>

// What the offload provider asks of a library that runs collectives. A plug-in implements it. Its
// ranks are the leaders of the hosts.

namespace tutti::detail {

template <class T>
using offload_result = tl::expected<T, std::string>;

enum class offload_state : std::uint8_t { pending, done, failed };

/// The out-of-band allgather with which the ranks open a group, one at a time. Once it has failed,
/// or the group is in use, `start` refuses.
class offload_exchange {
public:
  virtual ~offload_exchange() = default;

  virtual bool start(std::span<const std::byte> ours, std::span<std::byte> all) = 0;

  /// May block for a moment.
  virtual offload_state test() = 0;
};

/// A broadcast, a reduce or an allreduce, in place.
struct offload_call {
  /// All ranks post the calls of one team in the same order.
  int team = 0;
  collective_kind kind{};
  std::span<std::byte> data;
  int root = 0;
  /// A built-in reducer without locations, and an integer type, `float` or `double`.
  reducer_kind reducer = reducer_kind::none;
  std::uint8_t type_code = type_code_of<std::uint8_t>();
  std::size_t element_size = 1;
};

/// The library's state for one communicator, used by one thread at a time. Only its destructor
/// blocks. That must not run while a call is pending or has failed, since no call can be withdrawn.
class offload_group {
public:
  struct request;

  virtual ~offload_group() = default;

  /// The part of the library that serves small calls of that kind, or nothing if none does. All
  /// ranks call this with the same kinds in the same order.
  virtual std::optional<std::string> layer_for(collective_kind kind) = 0;

  virtual offload_result<request*> post(const offload_call& call) = 0;

  /// Whether the request has succeeded. If so, it is freed.
  virtual offload_result<bool> test(request& posted) = 0;

  /// Other ranks may depend on this even when no call is pending here.
  virtual void progress() = 0;
};

struct offload_params {
  int self;
  int ranks;
  int teams;
};

struct offload_plugin {
  static constexpr const char* kind = "offload";
  static constexpr int revision = 2;

  /// Blocks until all ranks have called it, or `exchange` fails. `exchange` outlives the group.
  offload_result<std::unique_ptr<offload_group>> (*open)(offload_params params,
                                                         offload_exchange& exchange);
};

} // namespace tutti::detail
