// The faults that strike a job's processes and links.

#include "simulation/random_job.hpp"

namespace tutti::test {

namespace {

using namespace std::chrono_literals;
using detail::sim::cut_kind;

constexpr detail::duration longest_outage = 90ms;
constexpr detail::duration longest_quiesce = 45ms;
constexpr detail::duration quiesce_leave = 90ms;
constexpr detail::duration for_good = 1h;

/// How long it may take to find another leader.
constexpr detail::duration leader_change = 12ms;

std::string names_of(const std::vector<sim_process*>& side) {
  std::string all;
  for (const sim_process* each : side)
    all += name_of(each->id()) + ", ";
  return all;
}

std::string lasting(detail::duration span) {
  return "for us " + std::to_string(span / 1us);
}

fault_log::group group_of(const std::vector<sim_process*>& some,
                          const std::vector<sim_process*>& more = {}) {
  fault_log::group all{some.begin(), some.end()};
  all.insert(more.begin(), more.end());
  return all;
}

} // namespace

detail::duration random_job::random_outage() {
  return random_.up_to(
      std::array{brief, tolerated, longest_outage, longest_outage}[random_.below(4)]);
}

void random_job::inject_fault() {
  auto living = survivors();
  if (living.size() < 2)
    return;
  for (std::size_t i = living.size() - 1; i > 0; --i)
    std::swap(living[i], living[random_.below(i + 1)]);
  sim_process& victim = *living[0];
  if (options_.only_bad_links)
    return spoil_links(victim, living);
  const bool runs = victim.frozen_until <= time_.now();
  switch (random_.below(14)) {
  case 0:
    return end_process(victim);
  case 1:
    // The frame that it is handling is its last, wherever in a step that is.
    return network_.after_frames({victim.place()}, 1 + random_.below(12), [this, &victim] {
      if (!victim.crashed && !ending_) {
        ++counts_.events["deaths within a step"];
        end_process(victim);
      }
    });
  case 2:
    return freeze(victim);
  case 3:
  case 4:
  case 5:
    return spoil_links(victim, living);
  case 6:
  case 7:
    return partition(living);
  case 8:
    return reset(victim, living);
  case 9:
    return starve(victim);
  case 10:
    // Often, many leave together.
    for (std::size_t i = random_.one_in(3) ? 1 + random_.below(living.size() - 1) : 1; i-- > 0;)
      leave(*living[i]);
    return;
  case 11:
    return start_joining(std::nullopt);
  default:
    if (runs && !victim.quiesced) {
      const auto span = random_.up_to(longest_quiesce);
      note("quiesces", name_of(victim.id()) + " " + lasting(span));
      victim.quiesce(quiesce_leave);
      victim.has_quiesced = true;
      faults_.add({leader_change});
      after(span, [&victim] { victim.crashed ? void() : victim.resume(); });
    }
  }
}

// -- Processes -----------------------------------------------------------------------------------

void random_job::end_process(sim_process& victim) {
  victim.crashed = true;
  faults_.add({for_good, {&victim}, {&victim}});
  // On its own host, the kernel tells of a death in any case.
  const auto how = random_.below(4);
  if (how == 0) {
    note("crashes", name_of(victim.id()));
    network_.crash(victim.place());
  } else if (how == 1 && alone_on_its_host(victim)) {
    note("lost hosts", name_of(victim.id()));
    network_.vanish(victim.place());
  } else {
    note("kills", name_of(victim.id()));
    network_.kill(victim.place());
  }
  if (!random_.one_in(3))
    after(random_.up_to(20ms), [this, &victim] { start_joining(victim.id().rank.value()); });
}

bool random_job::alone_on_its_host(const sim_process& one) const {
  return std::ranges::count(processes_, one.host(), &sim_process::host) == 1;
}

void random_job::leave(sim_process& leaver) {
  if (leaver.frozen_until > time_.now())
    return;
  note("leaves", name_of(leaver.id()));
  leaver.leave(random_);
  faults_.add({leader_change});
}

void random_job::freeze(sim_process& victim) {
  const auto span = random_outage();
  note("freezes", name_of(victim.id()) + " " + lasting(span));
  faults_.add({span, {&victim}, {&victim}});
  victim.frozen_until = std::max(victim.frozen_until, time_.now() + span);
  after(span, [] {});
}

void random_job::starve(sim_process& victim) {
  const auto span = random_outage();
  note("shortages", name_of(victim.id()) + " " + lasting(span));
  faults_.add({span, {&victim}, {&victim}});
  network_.starve(victim.place(), true);
  after(span, [this, &victim] { network_.starve(victim.place(), false); });
}

// -- Links ---------------------------------------------------------------------------------------

/// Returns whether the links stay silent all that time.
bool random_job::cut(const std::vector<sim_process*>& one_side,
                     const std::vector<sim_process*>& other_side, detail::duration span) {
  const auto kind = random_.one_in(2) ? cut_kind::drop : cut_kind::reject;
  const auto how = random_.below(8);
  const auto down = random_.up_to(12ms) + 100us;
  const auto up = random_.up_to(4ms) + 100us;
  note(how == 0   ? "flapping links"
       : how == 1 ? "delays"
       : how <= 3 ? "one-way cuts"
                  : "cuts",
       names_of(one_side) + "from " + names_of(other_side) + lasting(span) +
           (kind == cut_kind::reject ? ", rejecting" : "") +
           (how <= 1 ? ", down " + lasting(down) + " up " + lasting(up) : ""));
  counts_.events["rejections"] += how != 1 && kind == cut_kind::reject ? 1 : 0;
  for (const sim_process* one : one_side) {
    for (const sim_process* other : other_side) {
      const auto a = one->place();
      const auto b = other->place();
      if (how == 0)
        network_.flap(a, b, down, up, kind);
      else if (how == 1)
        network_.delay(a, b, std::min(down, span / 4), std::min(up, span / 8));
      else if (how <= 3)
        network_.cut_one_way(how == 2 ? a : b, how == 2 ? b : a, kind);
      else
        network_.cut(a, b, kind);
      after(span, [this, a, b, how] { how == 1 ? network_.delay(a, b, {}) : network_.heal(a, b); });
    }
  }
  return how > 1;
}

// With several bad links that stay silent, it is plain which end is to blame.
void random_job::spoil_links(sim_process& victim, std::vector<sim_process*> others) {
  std::erase_if(others, [&](const sim_process* each) { return each->host() == victim.host(); });
  if (others.empty())
    return;
  others.resize(random_.one_in(2) ? 1 : 1 + random_.below(others.size()));
  const auto span = random_outage();
  const bool plain = cut({&victim}, others, span) && others.size() > 1;
  const auto all = group_of(others, {&victim});
  faults_.add({span, all, plain ? fault_log::group{&victim} : all});
}

void random_job::partition(const std::vector<sim_process*>& living) {
  std::map<detail::host_id, bool> side_of;
  std::array<std::vector<sim_process*>, 2> sides;
  for (sim_process* each : living)
    sides.at(side_of.try_emplace(each->host(), random_.one_in(2)).first->second ? 1 : 0)
        .push_back(each);
  if (sides[0].empty() || sides[1].empty())
    return;
  const auto weight = [](const std::vector<sim_process*>& side) {
    return std::pair{side.size(), -std::ranges::min(side, {}, &sim_process::id)->id().rank.value()};
  };
  if (weight(sides[0]) < weight(sides[1]))
    std::swap(sides[0], sides[1]);
  ++counts_.events["partitions"];
  const auto span = random_outage();
  const auto all = group_of(sides[0], sides[1]);
  const bool silent = cut(sides[0], sides[1], span);
  faults_.add({span, all, silent ? group_of(sides[1]) : all});
}

void random_job::reset(sim_process& victim, const std::vector<sim_process*>& living) {
  note("resets", name_of(victim.id()));
  for (auto times = 1 + random_.below(3); times > 0; --times)
    after(random_.up_to(2ms), [this, &victim, living] {
      for (const sim_process* each : living)
        if (each->host() != victim.host() && !random_.one_in(3))
          network_.reset(victim.place(), each->place(), random_.up_to(1ms));
    });
  faults_.add({brief});
}

// -- Newcomers -----------------------------------------------------------------------------------

void random_job::start_joining(std::optional<int> rank) {
  note("applications", rank ? "for rank " + std::to_string(*rank) : "for any rank");
  faults_.add({{}});
  detail::join_client::candidates leads;
  for (sim_process& each : processes_)
    if (!each.crashed)
      leads.routes.push_back({"sim", std::to_string(number_of(each.place()))});
  // Its ID is not known yet, so it gets a place that no ID has.
  ++join_attempts_;
  const auto place = detail::process_at(rank.value_or(100 + join_attempts_), 1000 + join_attempts_);
  newcomer& made = newcomers_.emplace_back(
      newcomer{values_, place, detail::progress_engine::make(network_.clock_of(place), {}).value(),
               nullptr});
  made.values.rank = rank.value_or(detail::config::any_rank);
  std::vector<std::unique_ptr<detail::transport>> ways;
  ways.push_back(network_.open(*made.progress->loop, place));
  const auto host_name = "new" + std::to_string(join_attempts_);
  made.asking = detail::join_client::make({.owner = *made.progress->loop,
                                           .values = made.values,
                                           .secret = "secret",
                                           .transports = std::move(ways),
                                           .host = detail::host_id_of(host_name),
                                           .host_name = host_name,
                                           .look = [leads] { return leads; }});
}

} // namespace tutti::test
