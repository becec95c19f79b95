#include "actors/node/node_core.hpp"

#include "actors/core/tracer.hpp"
#include "actors/core/warnings.hpp"
#include "actors/membership/join_server.hpp"
#include "actors/membership/membership.hpp"
#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/receive_pool.hpp"
#include "actors/remote/courier.hpp"
#include "runtime/base/failure.hpp"
#include "transports/catalogue/catalogue.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

bool is_outgoing(operation_kind kind) {
  return kind <= operation_kind::flush;
}

template <class Actor>
void hand_over(operation& op, Actor& next) {
  op.owning_actor = &next;
  next.accept(op);
}

} // namespace

node_core::node_core(parts given, node_core& first, std::size_t index)
    : values_(std::move(given.values)), system_(std::move(given.system)),
      engine_(std::move(given.context)), threads_(*engine_->threads), loop_(*engine_->loop),
      self_(given.self.hello.from), peers_(std::move(given.peers)),
      trace_(tracer::open(values_, loop_, peers_, self_, index)),
      connection_manager_(connection_manager::make(
          {loop(),
           peers_,
           given.self,
           values_.connect_timeout,
           std::move(given.transports),
           {static_cast<std::size_t>(values_.rails), values_.liveness_timeout}},
          *this)),
      pool_(std::make_unique<receive_pool>(*this)),
      courier_(std::make_unique<courier>(*this, engine_)),
      join_server_(index == 0 ? std::make_unique<join_server>(*this) : nullptr),
      members_(std::make_unique<membership>(*this, peers_, index == 0)),
      windows_(std::make_unique<window_table>()), stop_limit_([this] { give_up_on_peers(); }),
      finish_stop_([this] { finish_stop(); }), first_(first), index_(index),
      place_(std::move(given.place)) {
  pool_->launch(*system_, engine_);
  pool_handle_ = pool_->caf_handle();
  courier_->launch(*system_, engine_);
  courier_handle_ = courier_->caf_handle();
  members_->launch(*system_, engine_);
  members_->post<membership::opened>();
  if (!is_first())
    courier_->pass_warnings_to(first.mail(), fmt::format("poller {}: ", index));
  for (further_parts& each : given.further) {
    // So that only pollers with the same index take each other's calls.
    ++given.self.hello.job;
    const auto next = pollers_.size();
    further_.emplace_back(
        new node_core{{values_, system_, std::move(each.context), given.self,
                       peers_.for_poller(next), std::move(each.transports), std::move(each.place)},
                      *this,
                      next});
    pollers_.push_back(further_.back().get());
  }
}

node_core::~node_core() = default;

void node_core::visit(std::function<void(node_core&)> work) {
  using call = std::pair<node_core*, std::function<void(node_core&)>>;
  const auto arrive = [](void* subject) {
    const std::unique_ptr<call> paid{static_cast<call*>(subject)};
    if (!paid->first->stopped())
      paid->second(*paid->first);
  };
  threads().submit({arrive, new call{this, std::move(work)}});
}

// -- Operations ----------------------------------------------------------------------------------

[[gnu::flatten]] void node_core::submit(operation& op) {
  if (op.ended()) [[unlikely]]
    return;
  const auto admit = [this, &op, peer = op.address.peer, &pool = *pool_] {
    endpoint* const known = peer != envelope::any_peer ? find_endpoint(peer) : nullptr;
    if (known == nullptr || stopping_ || op.rare) [[unlikely]] {
      admit_slow(op);
    } else if (is_outgoing(op.kind)) {
      op.owning_actor = known;
      known->accept_and_run(op);
    } else {
      op.owning_actor = &pool;
      pool.accept_and_run(op);
    }
  };
  threads_.submit(admit, {admit_later, &op});
}

void node_core::admit_later(void* subject) {
  auto& op = *static_cast<operation*>(subject);
  op.node->admit_slow(op);
}

[[gnu::noinline]] void node_core::admit_slow(operation& op) {
  if (stopping_)
    return op.fail(why_stopped_);
  if (op.rare && !op.rare->limit.never())
    loop().start(op.rare->alarm, op.rare->limit.limit());
  if (op.owning_actor != nullptr)
    op.owning_actor->accept(op);
  else
    route(op);
}

void node_core::route(operation& op) {
  const process_id peer = op.address.peer;
  // A receive connects too, as that is how it would learn that its sender has died.
  endpoint* target = peer != envelope::any_peer ? endpoint_for(peer) : nullptr;
  if (!is_outgoing(op.kind))
    return hand_over(op, *pool_);
  if (target != nullptr)
    return hand_over(op, *target);
  const fate& past = fates_.at(peer);
  if (op.kind == operation_kind::flush && past.flushed)
    op.succeed();
  else
    op.fail(past.why);
}

request_base node_core::refuse_rank(const char* verb, rank peer, std::size_t ranks, loan&& data) {
  auto* op = new operation{*this, operation_kind::send, traffic::user, {}};
  op->owner = std::move(data.owner);
  op->fail(error{errc::invalid_argument, fmt::format("{} rank {}", verb, peer.value()),
                 fmt::format("the ranks are 0 to {}", ranks - 1), peer});
  return request_base{op};
}

std::optional<context_id> node_core::new_context() {
  const auto number = contexts_.fetch_add(1, std::memory_order_relaxed);
  // The last one is for the attachments of actors' messages.
  return number < UINT32_MAX ? std::optional{static_cast<context_id>(number)} : std::nullopt;
}

void node_core::set_handler(handler_id id, active_handler handler) {
  using change = std::pair<receive_pool*, receive_pool::handler_changed>;
  const auto apply = [](void* subject) {
    const std::unique_ptr<change> wanted{static_cast<change*>(subject)};
    wanted->first->post<receive_pool::handler_changed>(std::move(wanted->second));
  };
  auto shared = handler ? std::make_shared<active_handler>(std::move(handler)) : nullptr;
  threads().submit({apply, new change{pool_.get(), {id, std::move(shared)}}});
}

// -- Endpoints -----------------------------------------------------------------------------------

endpoint* node_core::open_endpoint(process_id peer) {
  if (fates_.contains(peer))
    return nullptr;
  if (expelled() || peers_.standing_of(peer) == standing::died) {
    const fault why = fate_of(peer);
    write_off(peer, why, false);
    return nullptr;
  }
  endpoint& made = make_endpoint(peer);
  if (peer == self_)
    made.connect(open_self_channel(loop()));
  else if (members_->dials())
    connection_manager_->connect(peer);
  return &made;
}

endpoint& node_core::make_endpoint(process_id peer) {
  auto& made = endpoints_[peer] = std::make_unique<endpoint>(*this, peer);
  by_peer_[peer] = made.get();
  made->launch(*system_, engine_);
  if (!takes_sends_)
    made->request_stop();
  const std::lock_guard lock{registry_};
  endpoint_handles_[peer] = made->caf_handle();
  return *made;
}

fault node_core::fate_of(process_id peer) const {
  if (expelled())
    return why_stopped_;
  if (const auto found = fates_.find(peer); found != fates_.end())
    return found->second.why;
  return {errc::peer_died,
          peers_.replaced(peer) ? "peer has ended, and another process has its rank" : "peer died"};
}

// The pool and the courier forget the same ones. If one is asked for again, all are told anew.
void node_core::write_off(process_id peer, const fault& why, bool flushed) {
  if (incarnation_of(peer) != 0)
    std::erase_if(fates_, [peer](const auto& each) { return precedes(each.first, peer); });
  fates_.emplace(peer, fate{why, flushed});
  pool_->post<receive_pool::peer_gone>(why, peer);
  courier_->post<courier::peer_gone>(why, peer);
}

connection_manager::answer node_core::answer_to(process_id caller) const {
  // One that has lost its place itself must not take others with it.
  if (expelled())
    return connection_manager::answer::not_now;
  if (peers_.standing_of(caller) == standing::died)
    return connection_manager::answer::declared_dead;
  const endpoint* known = find_endpoint(caller);
  return (known != nullptr ? known->has_line() : fates_.contains(caller))
             ? connection_manager::answer::not_now
             : connection_manager::answer::welcome;
}

void node_core::on_visitor(std::unique_ptr<channel> line) {
  if (join_server_)
    return join_server_->take(std::move(line));
  loop().dispose(std::move(line));
}

void node_core::on_connected(process_id peer, std::unique_ptr<channel> line) {
  if (endpoint* waiting = find_endpoint(peer))
    return waiting->connect(std::move(line));
  if (fates_.contains(peer) || expelled())
    return loop().dispose(std::move(line));
  make_endpoint(peer).connect(std::move(line));
}

void node_core::on_unreachable(process_id peer, errc code, std::string cause) {
  members_->post<membership::refused>(fault{code, std::move(cause)}, peer);
}

void node_core::on_lingering_over() {
  members_->post<membership::retired>();
  if (closing_)
    loop().defer(finish_stop_);
}

void node_core::on_fallback(std::string warning) {
  warn(*this, warning_kind::slower_transport, std::move(warning));
}

void node_core::retire(process_id peer) {
  connection_manager_->cancel(peer);
  by_peer_.erase(peer);
  loop().dispose(std::move(endpoints_.extract(peer).mapped()));
  members_->post<membership::retired>();
  if (endpoints_.empty() && closing_)
    loop().defer(finish_stop_);
  const std::lock_guard lock{registry_};
  endpoint_handles_.erase(peer);
}

// -- Residents -----------------------------------------------------------------------------------

pinned_actor& node_core::settle(std::unique_ptr<pinned_actor> actor) {
  pinned_actor& settled = *actor;
  if (pool_handle_)
    settled.launch(*system_, engine_);
  residents_[&settled] = {std::move(actor), settled.caf_handle(), arrivals_++};
  return settled;
}

pinned_actor& node_core::world(function_ref<std::unique_ptr<pinned_actor>()> make) {
  const std::lock_guard lock{registry_};
  if (world_ == nullptr)
    world_ = &settle(make());
  return *world_;
}

void node_core::dismiss(pinned_actor& actor) {
  actor.quit();
  const std::lock_guard lock{registry_};
  loop().dispose(std::move(residents_.extract(&actor).mapped().actor));
}

std::vector<pinned_actor*> node_core::list_residents() const {
  const std::lock_guard lock{registry_};
  std::vector<pinned_actor*> all;
  for (const auto& [actor, entry] : residents_)
    all.push_back(entry.actor.get());
  // In an order that does not depend on their addresses, so that a simulation replays.
  std::ranges::sort(all, {}, [this](pinned_actor* each) { return residents_.at(each).arrival; });
  return all;
}

std::vector<pinned_actor*> node_core::list_actors() const {
  auto all = list_residents();
  all.insert(all.end(), {pool_.get(), courier_.get(), members_.get()});
  for (const auto& [peer, each] : endpoints_)
    all.push_back(each.get());
  return all;
}

std::size_t node_core::residents() const {
  return list_residents().size();
}

// -- Handles -------------------------------------------------------------------------------------

pinned_actor& node_core::pool_actor() const {
  return *pool_;
}

pinned_actor* node_core::endpoint_actor(process_id peer) const {
  return find_endpoint(peer);
}

actor_handle node_core::pool_handle() const {
  const std::lock_guard lock{registry_};
  return pool_handle_;
}

actor_handle node_core::courier_handle() const {
  const std::lock_guard lock{registry_};
  return courier_handle_;
}

actor_handle node_core::handle_of(const pinned_actor& actor) const {
  const std::lock_guard lock{registry_};
  return residents_.at(&actor).handle;
}

actor_handle node_core::endpoint_handle(process_id peer) const {
  const std::lock_guard lock{registry_};
  const auto found = endpoint_handles_.find(peer);
  return found != endpoint_handles_.end() ? found->second : nullptr;
}

// -- Stopping ------------------------------------------------------------------------------------

void node_core::begin_stop() {
  threads().submit({[](void* self) { static_cast<node_core*>(self)->close_all(); }, this});
}

result<void> node_core::stop() {
  begin_stop();
  result<void> outcome;
  for (node_core* each : pollers()) {
    each->threads().wait_until([each] { return each->stopped(); });
    std::call_once(each->retired_, [each] { each->threads().retire(); });
    if (outcome)
      outcome = each->stop_outcome_;
  }
  return outcome;
}

void node_core::release_system() {
  for (node_core* each : pollers())
    each->system_.reset();
}

void node_core::on_first_stopped() {
  first_stopped_ = true;
  if (!closing_)
    return;
  // For those who have called since the limit passed.
  if (!stop_limit_.is_linked())
    loop().start(stop_limit_, values_.stop_timeout);
  loop().defer(finish_stop_);
}

// From the top down, so that each layer's last words still go out through the one below.
void node_core::close_all() {
  // The courier needs a few steps, and then calls `begin_stop` again.
  if (!courier_->closed())
    return courier_->request_stop();
  if (std::exchange(closing_, true))
    return;
  stopping_ = true;
  members_->request_stop();
  for (pinned_actor* each : list_residents())
    each->request_stop();
  loop().run_actors();
  takes_sends_ = false;
  pool_->request_stop();
  loop().run_actors();
  for (const auto& [peer, each] : endpoints_)
    each->request_stop();
  loop().start(stop_limit_, values_.stop_timeout);
  loop().defer(finish_stop_);
}

// Each actor finds its `stop` ahead of the failures that follow. The pool has the rest closed.
void node_core::expel(std::string cause) {
  why_stopped_ = {errc::expelled, std::move(cause)};
  stopping_ = true;
  takes_sends_ = false;
  connection_manager_->suspend();
  members_->request_stop();
  for (pinned_actor* each : list_residents())
    each->request_stop();
  pool_->request_stop();
  for (const auto& [peer, each] : endpoints_)
    each->post<endpoint::given_up>(why_stopped_);
}

void node_core::give_up_on(process_id peer, std::string cause) {
  endpoint* line = find_endpoint(peer);
  if (line == nullptr)
    return;
  if (stop_outcome_)
    stop_outcome_ = failure(errc::timed_out, "close the endpoint to " + peers_.describe(peer),
                            cause, rank_of(peer));
  line->post<endpoint::given_up>(fault{errc::timed_out, std::move(cause)});
}

void node_core::give_up_on_peers() {
  for (const auto& [peer, each] : endpoints_)
    give_up_on(peer, "it did not take what was sent within stop_timeout");
}

void node_core::finish_stop() {
  if (!endpoints_.empty() || stopped() || !(is_first() || first_stopped_))
    return;
  loop().collect_garbage();
  if (connection_manager_->lingering())
    return;
  if (expelled())
    stop_outcome_ = failure(why_stopped_.code, "stop the node", why_stopped_.cause);
  members_->finish();
  stop_limit_.stop();
  // The channels go before their transports.
  join_server_.reset();
  loop().collect_garbage();
  connection_manager_.reset();
  {
    const std::lock_guard lock{registry_};
    pool_handle_ = courier_handle_ = nullptr;
    for (auto& [actor, entry] : residents_)
      entry.handle = nullptr;
  }
  for (pinned_actor* each : list_residents())
    each->quit();
  members_->quit();
  courier_->quit();
  pool_->quit();
  if (trace_)
    trace_->flush();
  stopped_.store(true, std::memory_order_release);
}

} // namespace tutti::detail
