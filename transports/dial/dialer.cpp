#include "transports/dial/dialer.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

// How long a route is tried before the next starts too. An address that drops packets must not
// delay the next for long, and dozens of them must not add up.
constexpr duration head_start = 250ms;
constexpr duration time_for_other_routes = 600ms;

// The pause after a transient failure. It doubles each time.
constexpr duration first_pause = 2ms;
constexpr int most_pause_doublings = 7;
constexpr int most_shortage_doublings = 5;

// A listener that hangs up this often without an answer is not just a busy peer.
constexpr int most_hang_ups = 10;

// A silent route is dialed afresh at intervals, since the kernel's own retries back off.
constexpr int intervals_in_liveness = 40;
constexpr duration shortest_interval = 2ms;
constexpr duration longest_interval = 200ms;
constexpr std::size_t attempts_on_first_route = 4;
constexpr std::size_t attempts_on_other_routes = 2;
constexpr std::size_t most_attempts_kept = 8;

// Calls to a frozen peer queue in its kernel even after we close them, so we make them rarely. But
// an answer that a flapping link has held up looks the same, so they get rarer only after the
// longest cut that a job has to survive.
constexpr int intervals_for_a_slow_peer = 4;
constexpr int most_slow_doublings = 6;

} // namespace

void shortage_queue::add(dialer& starved) {
  waiting_.push_back(starved);
  if (!pause_.is_linked())
    owner_.start(pause_, first_pause * (1 << doublings_));
}

// A dialer that still lacks its resource queues itself again, which starts the next pause.
void shortage_queue::retry() {
  doublings_ = std::min(doublings_ + 1, most_shortage_doublings);
  while (!waiting_.empty() && !pause_.is_linked()) {
    dialer& next = take_front(waiting_);
    next.shortage_.clear();
    next.advance();
    if (!pause_.is_linked())
      doublings_ = 0;
  }
}

std::string dialer::route::label() const {
  return fmt::format("{} {}", carrier->name(), text);
}

dialer::dialer(const dial_context& context, shortage_queue& queue, plan wanted, hooks owner)
    : context_(context), queue_(queue), plan_(std::move(wanted)), owner_(std::move(owner)) {
  // On a reconnect, only the route that has worked starts at once. The others take turns.
  const bool all_due = plan_.limit || !plan_.first_has_worked;
  for (route& each : std::exchange(plan_.routes, {}))
    paths_.push_back({.via = std::move(each), .due = all_due || paths_.empty()});
}

dialer::~dialer() {
  stop();
}

void dialer::start() {
  if (plan_.limit)
    context_.owner.start(limit_, *plan_.limit);
  advance();
}

void dialer::stop() {
  if (std::exchange(stopped_, true))
    return;
  unlink();
  next_route_.stop();
  refresher_.stop();
  limit_.stop();
  committed_ = nullptr;
  for (attempt& each : attempts_)
    each.shake->abort();
}

void dialer::dispose(std::unique_ptr<dialer> which) {
  if (!which)
    return;
  which->stop();
  poller& owner = which->context_.owner;
  owner.dispose(std::move(which));
}

std::optional<rail_place> dialer::committed() const {
  return committed_ != nullptr ? std::optional{committed_->place()} : std::nullopt;
}

bool dialer::is_local() const {
  return !from_stranger() && context_.is_local(plan_.peer);
}

/// Whether `on` surely leads to the peer's host. Other routes may lead anywhere, such as to a
/// bridge that has the same address on every host.
bool dialer::is_known_address(const path& on) const {
  return is_local() || (plan_.first_has_worked && &on == paths_.data());
}

duration dialer::interval() const {
  const duration liveness = context_.rails.liveness;
  return liveness == duration::zero()
             ? longest_interval
             : std::clamp(liveness / intervals_in_liveness, shortest_interval, longest_interval);
}

// -- Calling -------------------------------------------------------------------------------------

std::span<dialer::path> dialer::current() {
  const auto rest = std::span{paths_}.subspan(first_);
  return {rest.begin(), std::ranges::find_if(rest, [&](const path& each) {
            return each.via.carrier != rest.front().via.carrier;
          })};
}

// The least tried path goes first, since whatever hung up on another may not have been the peer.
dialer::path* dialer::next_due() {
  path* best = nullptr;
  for (path& each : current())
    if (each.due && (best == nullptr || each.tries < best->tries))
      best = &each;
  return best;
}

void dialer::advance() {
  while (!stopped_ && shortage_.empty() && committed_ == nullptr) {
    if (path* next = next_due()) {
      const auto before = attempts_.size();
      call(*next);
      if (attempts_.size() == before)
        continue;
      const bool is_first = next == &paths_[first_];
      return context_.owner.start(
          next_route_, is_first ? head_start
                                : std::min(head_start, time_for_other_routes /
                                                           static_cast<int>(current().size())));
    }
    // A peer that is slow to answer is no reason to settle for a slower transport.
    if (!attempts_.empty() || !plan_.limit)
      return;
    first_ += current().size();
    if (first_ == paths_.size())
      return give_up();
    retries_ = 0;
  }
}

void dialer::call(path& on) {
  if (on.via.carrier->may_reset() && !from_stranger() && !refresher_.is_linked())
    context_.owner.start(refresher_, interval());
  auto chan = on.via.carrier->dial(on.via.text);
  // A full accept queue at the peer is waited out like a local shortage.
  if (!chan &&
      (chan.error().code() == errc::out_of_resources || chan.error().code() == errc::overflow)) {
    on.due = true;
    shortage_is_ours_ = chan.error().code() == errc::out_of_resources;
    shortage_ = fmt::format("{}: {}", on.via.label(), chan.error().message());
    return queue_.add(*this);
  }
  on.due = on.refused = false;
  ++on.tries;
  if (chan) {
    listener& self = *this;
    attempts_.push_back({std::make_unique<handshake>(self, context_.self, std::move(*chan),
                                                     plan_.peer, owner_.place(*on.via.carrier)),
                         &on, context_.owner.now()});
    return;
  }
  const std::string cause{chan.error().cause()};
  note_failure(on, cause);
  if (cause == errno_text(ECONNREFUSED))
    on_refused(on);
}

void dialer::refresh() {
  const auto paths = current();
  if (paths.empty() || !paths.front().via.carrier->may_reset())
    return;
  // Had a middlebox closed the connection and not the peer, the peer would have redialed by now.
  if (plan_.hung_up && !has_committed_ && !plan_.first_has_worked &&
      std::ranges::any_of(paths, &path::refused))
    return fail(errc::peer_died, "connection closed");
  context_.owner.start(refresher_, interval());
  refresh(paths.front(), attempts_on_first_route);
  if (paths.size() == 1 || stopped_)
    return;
  if (attempts_.size() >= most_attempts_kept) {
    const auto oldest = std::ranges::find_if(attempts_, [&](const attempt& each) {
      return each.on != paths.data() && each.shake.get() != committed_ &&
             !each.shake->reached_host();
    });
    if (oldest != attempts_.end())
      drop(oldest);
  }
  refresh(paths[1 + next_other_route_++ % (paths.size() - 1)], attempts_on_other_routes);
}

void dialer::refresh(path& on, std::size_t most_attempts) {
  if (!shortage_.empty() || (plan_.limit && (on.wrong_peer || on.tries == 0)))
    return;
  std::vector<attempt_list::iterator> running;
  for (auto each = attempts_.begin(); each != attempts_.end(); ++each)
    if (each->on == &on)
      running.push_back(each);
  if (!running.empty() && running.back()->shake->reached_host()) {
    if (context_.owner.now() - running.back()->since <
        interval() * (intervals_for_a_slow_peer << on.slow_answers))
      return;
    if (context_.owner.now() - began_ > interval() * intervals_in_liveness)
      on.slow_answers = std::min(on.slow_answers + 1, most_slow_doublings);
  }
  // The oldest attempt stays, so that a very slow peer is reached in the end.
  if (running.size() >= most_attempts)
    drop(running[1]);
  call(on);
}

dialer::attempt_list::iterator dialer::find(const handshake& shake) {
  return std::ranges::find(attempts_, &shake, [](const attempt& each) { return each.shake.get(); });
}

void dialer::drop(attempt_list::iterator which) {
  if (which->shake.get() == committed_)
    committed_ = nullptr;
  which->shake->abort();
  context_.owner.dispose(std::move(which->shake));
  attempts_.erase(which);
}

// -- Answers -------------------------------------------------------------------------------------

void dialer::on_proven(handshake& shake) {
  if (owner_.is_ours && owner_.is_ours(shake))
    return on_failed(shake, errc::unreachable, "that is this process");
  if (recheck_quicker())
    return;
  // Several attempts may reach the peer, but only one gets our proof.
  next_route_.stop();
  for (auto next = attempts_.begin(); next != attempts_.end();)
    if (const auto each = next++; each->shake.get() != &shake)
      drop(each);
  attempts_.front().on->slow_answers = 0;
  attempts_.front().since = context_.owner.now();
  committed_ = &shake;
  has_committed_ = true;
  plan_.hung_up = false;
  shake.proceed();
}

/// Tries the quicker transports once more, since the peer may have refused them while quiesced.
bool dialer::recheck_quicker() {
  const auto quicker = std::span{paths_}.first(first_);
  if (from_stranger() || std::ranges::none_of(quicker, &path::refused) ||
      std::exchange(rechecked_, true))
    return false;
  while (!attempts_.empty())
    drop(attempts_.begin());
  for (path& each : paths_)
    each.due = &each >= &paths_[first_] || each.refused;
  first_ = 0;
  advance();
  return true;
}

void dialer::on_welcomed(handshake& shake) {
  connection made{.via = find(shake)->on->via, .place = shake.place()};
  made.chan = shake.release();
  for (const path& each : std::span{paths_}.first(first_))
    if (made.passed_over.empty() && !each.failures.empty())
      made.passed_over = each.failures.front();
  stop();
  owner_.on_made(std::move(made));
}

void dialer::on_failed(handshake& shake, errc code, std::string cause) {
  path& on = *find(shake)->on;
  const bool was_committed = &shake == committed_;
  drop(find(shake));
  note_failure(on, cause);
  if (fail_if_final(shake, on, cause))
    return;
  if (was_committed && owner_.on_commit_failed)
    owner_.on_commit_failed();
  if (stopped_)
    return;
  const bool was_reset = shake.closed_as() == close_reason::reset;
  const bool cut_short = was_reset || shake.closed_as() == close_reason::hung_up;
  // Over a transport that no network resets, a reset says that the peer is short of something.
  const bool passing = shake.declined() == handshake_step::busy ||
                       (was_committed && shake.closed_as()) ||
                       (was_reset && !on.via.carrier->may_reset());
  if (passing || (code == errc::overflow && retries_ < most_hang_ups))
    return retry_soon(on);
  if (code == errc::incompatible)
    error_code_ = code;
  if (shake.closed_as() == close_reason::refused)
    on_refused(on);
  else
    on.wrong_peer = !cut_short;
  advance();
}

/// If the failure makes further attempts pointless, reports it and returns true.
bool dialer::fail_if_final(const handshake& shake, const path& on, const std::string& cause) {
  using enum handshake::same_rank_process;
  const auto said = shake.declined();
  if (said == handshake_step::dismissal)
    fail(errc::expelled, cause);
  else if (said == handshake_step::forgotten)
    fail(errc::peer_left, cause);
  else if (said == handshake_step::severed)
    fail(errc::protocol_error, cause);
  else if (said == handshake_step::not_now && plan_.limit)
    give_up();
  else if (shake.answered_by() == successor ||
           (shake.answered_by() == of_another_job && is_known_address(on)) ||
           (shake.closed_as() == close_reason::peer_gone && on.via.carrier->may_reset() &&
            !from_stranger()))
    fail(errc::peer_died, plan_.limit ? on.via.label() + ": " + cause : cause);
  return stopped_;
}

void dialer::retry_soon(path& on) {
  on.due = true;
  context_.owner.start(next_route_,
                       first_pause * (1 << std::min(retries_++, most_pause_doublings)));
}

void dialer::note_failure(path& on, std::string cause) {
  constexpr std::size_t most_kept = 4;
  cause = fmt::format("{}: {}", on.via.label(), cause);
  if (on.failures.size() < most_kept && std::ranges::find(on.failures, cause) == on.failures.end())
    on.failures.push_back(std::move(cause));
}

// A refusal alone proves no death: a firewall may reject, and a quiesced peer does not listen.
void dialer::on_refused(path& on) {
  on.refused = true;
  if (!plan_.limit && is_known_address(on) &&
      (plan_.hung_up || (is_local() && !context_.peers.asleep(plan_.peer))))
    fail(errc::peer_died, "connection closed");
}

// -- Ending --------------------------------------------------------------------------------------

void dialer::time_out() {
  // The peer has our proof and may only be slow. It would take a close now for our death.
  if (committed_ != nullptr && !from_stranger() && !paths_[first_].via.carrier->may_reset())
    return context_.owner.start(limit_, *plan_.limit);
  for (const attempt& silent : attempts_)
    note_failure(
        *silent.on,
        fmt::format("no answer in {}", std::chrono::ceil<std::chrono::milliseconds>(*plan_.limit)));
  if (starved())
    error_code_ = errc::out_of_resources;
  give_up();
}

void dialer::give_up() {
  std::vector<std::string> tried = plan_.skipped;
  for (const path& each : paths_)
    tried.insert(tried.end(), each.failures.begin(), each.failures.end());
  if (!shortage_.empty())
    tried.push_back(shortage_);
  // A successor may have taken the peer's port, but never its Unix socket.
  const bool gone = std::ranges::all_of(paths_, &path::refused) ||
                    std::ranges::any_of(paths_, [](const path& each) {
                      return each.refused && each.via.carrier->sharing() != nullptr;
                    });
  if (error_code_ == errc::unreachable && !paths_.empty() && is_local() && gone &&
      !context_.peers.asleep(plan_.peer))
    error_code_ = errc::peer_died;
  fail(error_code_, fmt::format("{}", fmt::join(tried, "; ")));
}

void dialer::fail(errc code, std::string cause) {
  stop();
  owner_.on_failed(code, std::move(cause));
}

} // namespace tutti::detail
