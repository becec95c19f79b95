#pragma once

// One shard of the store: a typed actor that knows nothing of ranks.

#include <caf/all.hpp>

#include <map>
#include <string>

namespace kv {

// CAF 1 changed how a typed actor's messages are written.
#if CAF_VERSION_MAJOR >= 1
template <class Answer, class... Question>
using call = caf::result<Answer>(Question...);
#else
template <class Answer, class... Question>
using call = typename caf::replies_to<Question...>::template with<Answer>;
#endif

/// A shard's messages. Put stores a value. Get returns a key's value or fails, and without a key
/// returns the number of keys. Delete says whether the key was there. Forward returns the next key
/// after the given one, or an empty string.
using shard =
    caf::typed_actor<call<caf::ok_atom, caf::put_atom, std::string, std::string>,
                     call<std::string, caf::get_atom, std::string>,
                     call<bool, caf::delete_atom, std::string>, call<std::uint64_t, caf::get_atom>,
                     call<std::string, caf::forward_atom, std::string>>;

inline constexpr auto no_such_key = caf::sec::invalid_argument;

class shard_actor : public shard::base {
public:
  explicit shard_actor(caf::actor_config& config) : shard::base(config) {}

  behavior_type make_behavior() override {
    return {[this](caf::put_atom, const std::string& key, const std::string& value) {
              values_[key] = value;
              return caf::ok_atom_v;
            },
            [this](caf::get_atom, const std::string& key) -> caf::result<std::string> {
              const auto found = values_.find(key);
              if (found == values_.end())
                return caf::make_error(no_such_key);
              return found->second;
            },
            [this](caf::delete_atom, const std::string& key) { return values_.erase(key) != 0; },
            [this](caf::get_atom) { return std::uint64_t{values_.size()}; },
            [this](caf::forward_atom, const std::string& key) {
              const auto next = values_.upper_bound(key);
              return next != values_.end() ? next->first : std::string{};
            }};
  }

private:
  std::map<std::string, std::string> values_;
};

} // namespace kv
