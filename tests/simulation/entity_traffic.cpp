#include "simulation/entity_traffic.hpp"

#include <tutti/cluster.hpp>
#include <tutti/retrying.hpp>

#include <caf/all.hpp>

namespace tutti::test {

namespace {

using namespace std::chrono_literals;

struct stored_counter {
  stored_counter(entity_ledger& outside, entity_ledger::owner own, const activation& given)
      : ledger(outside), place(ledger.add_owner(std::move(own), given.token)) {}
  stored_counter(const stored_counter&) = delete;
  ~stored_counter() { ledger.remove_owner(place); }

  entity_ledger& ledger;
  entity_ledger::owner_place place;
  applied_requests<std::int32_t> applied;
  std::int32_t count = 0;
};

/// It answers reads from its memory, so only its lease keeps those from being stale.
caf::behavior counter_entity(caf::event_based_actor* self, entity_ledger& ledger,
                             entity_ledger::owner own, const activation& given) {
  own.key = given.key;
  const auto kept = std::make_shared<stored_counter>(ledger, std::move(own), given);
  const auto earlier = ledger.load(given.key, given.token);
  if (!earlier)
    return {};
  for (const std::string& id : *earlier)
    kept->applied.answers[id] = ++kept->count;
  return {[=](const std::string& id) -> caf::result<std::int32_t> {
    if (id.empty())
      return kept->count;
    bool is_fenced = false;
    const auto answer = kept->applied.once(id, [&] {
      is_fenced = !kept->ledger.append(given.key, given.token, id);
      return ++kept->count;
    });
    if (!is_fenced)
      return answer.value();
    self->quit();
    return caf::make_error(caf::sec::request_receiver_down);
  }};
}

} // namespace

struct entity_traffic::state {
  entity_set<> all;
  caf::actor caller;
  int open = 0;
  std::string failure;
};

entity_traffic::entity_traffic(operation_tracker& operations, const node& member,
                               entity_ledger& ledger, entity_ledger::owner own)
    : operations_(operations), node_(member), state_(std::make_shared<state>()) {
  const auto spawn = [&ledger, own = std::move(own)](caf::event_based_actor* self,
                                                     const activation& given) {
    return counter_entity(self, ledger, own, given);
  };
  operations.track("offer",
                   cluster::of(member).entities("counter", spawn, {.shards = 6, .idle = 24ms}),
                   [weak = std::weak_ptr{state_}](const auto& all) {
                     if (const auto alive = weak.lock(); alive && all)
                       alive->all = *all;
                   });
  state_->caller = member.system().spawn(
      [&ledger, own = state_.get()](caf::event_based_actor* self) -> caf::behavior {
        return {[&ledger, own, self](const std::string& key, bool adds) {
          const auto begun = ledger.begin(key, adds);
          self->request(retrying(own->all[key], 1s), caf::infinite, begun.id)
              .then(
                  [&ledger, own, begun](std::int32_t count) {
                    --own->open;
                    ledger.end(begun, count);
                  },
                  [own](const caf::error& why) {
                    --own->open;
                    own->failure = to_string(why);
                  });
        }};
      });
}

entity_traffic::~entity_traffic() = default;

void entity_traffic::call(std::size_t key, bool adds) {
  if (state_->open >= 6 || !state_->all[""])
    return;
  ++state_->open;
  caf::anon_send(state_->caller, std::to_string(key), adds);
}

void entity_traffic::drain() {
  operations_.track("drain", cluster::of(node_).drain(), [](const auto&) {});
}

bool entity_traffic::idle() const {
  return state_->open == 0;
}

const std::string& entity_traffic::failure() const {
  return state_->failure;
}

} // namespace tutti::test
