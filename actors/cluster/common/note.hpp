#pragma once

// What the members' agents and the coordinator say to each other. `docs/internals/components.md`
// tells how it fits together.

#include "runtime/base/process_id.hpp"

#include <tutti/entities.hpp>

#include <map>
#include <optional>
#include <vector>

namespace tutti::detail {

inline constexpr std::uint32_t most_shards = 1 << 16;

/// What all members must agree on for one name.
struct definition {
  actor_interface interface;
  service_kind kind{};
  /// 0 from a member that does not know it.
  std::uint32_t shards = 0;
  std::string role;
  std::uint64_t tokens_above = 0;
};

/// Such as "a topic".
const char* in_words(service_kind kind);

/// Such as "dynamically typed".
std::string in_words(const actor_interface& of);

/// What entities have handed over, by their keys.
using handed_states = std::map<std::string, std::string>;

struct shard_entry {
  std::uint32_t index = 0;
  /// In a grant, the token that its activations stay above. In `released`, the last that they had.
  std::uint64_t token = 0;
  /// In `routes`, unless no member can take it. In `declare`, unless it is being released.
  std::optional<process_id> owner;
  handed_states states;
};

/// What a process wants of a topic: nothing, what it can keep up with, or all.
enum class demand : std::uint8_t { none, lossy, lossless };

/// A note with a `call` is a question, which `accept` or `refuse` answers.
struct note {
  enum class verb : std::uint8_t {
    // From the coordinator.
    prepare,     ///< I am the coordinator from `epoch` on. Tell me all that you have.
    accept,      ///< With the job's definition, or the `holder` of a name.
    refuse,      ///< With the `cause`.
    grant,       ///< Take these shards.
    routes,      ///< These shards are now there.
    pause,       ///< Send no more to these shards.
    release,     ///< Stop these shards.
    all_demands, ///< These processes subscribe to the topic, as of `version`.
    new_demands, ///< The same, with only the changes.
    drained,     ///< You have no shard that another member could take.

    // To the coordinator.
    declare,    ///< A definition, and the shards that I own.
    ready,      ///< That is all that I have.
    withdraw,   ///< Forget my `call`.
    owns,       ///< These shards take messages.
    paused,     ///< All that I have sent to these shards has arrived.
    released,   ///< All actors of these shards have exited.
    draining,   ///< Take my shards away.
    claim_name, ///< I publish an actor under this name.
    drop_name,  ///< I do so no more.
    find_name,  ///< Who does?
    subscribe,  ///< This is my demand. Answer once all publishers know it.
    publishing, ///< Tell me the topic's demands, now and later.
    seen,       ///< I know those of `version`.
  };

  /// Nothing if the bytes are malformed.
  static std::optional<note> decode(std::string_view bytes);
  std::string encode() const;

  bool is_for_coordinator() const { return what >= verb::declare; }

  verb what{};
  std::string name;
  std::vector<shard_entry> shards;
  definition defined;
  std::uint64_t call = 0;
  /// In `declare`, whether the member can run shards of that name.
  bool hosts = false;
  std::string cause;
  process_id holder{};
  demand wants{};
  std::map<process_id, demand> demands;
  std::uint64_t version = 0;

  // Whoever sends the note fills these in.
  /// The number of the view in which the coordinator took over.
  std::uint64_t epoch = 0;
  /// The agent's process, whichever way the note goes.
  process_id member{};
};

} // namespace tutti::detail
