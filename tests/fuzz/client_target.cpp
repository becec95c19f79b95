// What a client that has proved its secret sends to a member.

#include "actors/clients/client_session.hpp"
#include "actors/cluster/cluster_core.hpp"
#include "apps/testing/simulation.hpp"
#include "fuzz/fuzz.hpp"

#include <caf/actor_registry.hpp>
#include <caf/all.hpp>

namespace tutti::fuzz::clients {

using namespace detail;
using verb = client_note::verb;

/// Takes all that is sent, and brings what it is told to.
struct client_channel final : channel {
  client_channel() : channel({.transport = "fuzz"}) {}

  send_status send_short(const frame_header&, byte_view) override { return send_status::done; }
  send_status send_packed(const frame_header&, std::size_t, packer) override {
    return send_status::done;
  }

  void bring(byte_view note) {
    int leases = 0;
    sink().on_frame(frame{{.kind = join_protocol::frame_kind, .word = note.size()}, note, leases});
  }

  void hang_up() { sink().on_closed("connection closed"); }
};

caf::behavior echo(caf::event_based_actor* self, int answer) {
  self->set_default_handler(caf::reflect);
  return {[self, answer](const caf::actor& callback) {
    callback ? self->send(callback, answer) : void();
  }};
}

caf::behavior out_of_reach(const std::string& rule) {
  return {[rule](int) { require(false, rule.c_str()); }};
}

/// A member that offers one of each kind, and has an actor that it does not offer.
struct member {
  member() {
    job.step_during_waits(duration::max(), [] {});
    job.node(0).on_warning([](const std::string&) {});
    const auto services = cluster::of(job.node(0));
    const auto entity = [](caf::event_based_actor* self, const activation&) {
      return echo(self, 1);
    };
    static_cast<void>(
        services.entities("entities", entity, {.shards = 2, .idle = std::chrono::milliseconds{4}})
            .wait()
            .value());
    offers["actor"] = {service_kind::single, {}, caf::actor_cast<actor_ptr>(offered)};
    offers["entities"] = {
        service_kind::entities, {}, declare("entities", service_kind::entities, {})};
    offers["topic"] = {service_kind::topic,
                       {},
                       declare("topic", service_kind::topic, topic_interface<int>(system)),
                       [](const caf::message& given) { return given.match_elements<int>(); }};
    system.registry().put(hidden.id(), hidden);
  }

  actor_ptr declare(const char* name, service_kind kind, actor_interface wanted) {
    auto slot = actor_slot::make<caf::actor>(system);
    slot.wanted = std::move(wanted);
    return caf::actor_cast<actor_ptr>(
        request<caf::actor>{job.core(0).services()->declare({name, kind}, std::move(slot), {})}
            .wait()
            .value());
  }

  simulation job{1, {}, {}, {}, [](int) { return std::make_unique<stepped_system>(1, nullptr); }};
  caf::actor_system& system = job.node(0).system();
  std::shared_ptr<cluster_context> context = job.core(0).services()->context();
  // Each takes an argument, or else CAF 0.17 dereferences a null pointer to an empty tuple.
  caf::actor offered = system.spawn(echo, 1);
  caf::actor hidden = system.spawn(out_of_reach, "a client reaches only what is offered");
  offer_table offers;
  std::uint64_t received = 0;
};

member& the_member() {
  // Never destroyed, as it would outlive what CAF keeps for the process.
  static auto& only = *new member;
  return only;
}

void run(input in) {
  member& at = the_member();
  std::shared_ptr<client_session> session;
  auto* const chan = new client_channel;
  const auto locked = [&](const std::function<void()>& work) {
    at.job.core(0).run_locked(work);
    for (int i = 0; i < 4; ++i)
      at.job.step(std::chrono::microseconds{500});
  };
  const auto on_end = [&](client_session& ended, const fault&) {
    ended.close();
    session = nullptr;
  };
  locked([&] {
    session = client_session::open({at.context, at.offers, at.received, on_end},
                                   std::unique_ptr<channel>{chan});
  });
  if (in.choose(8) != 1) {
    client_note hello{verb::hello, type_table::format};
    for (const std::string& name : at.context->remote().context().types().names())
      hello.payload.append(name).push_back('\0');
    locked([&, bytes = hello.encode()] { chan->bring(std::as_bytes(std::span{bytes})); });
  }
  while (!in.empty() && session)
    locked([&] { chan->bring(in.take_bytes(in.take<std::uint16_t>())); });
  if (session)
    locked([&] { chan->hang_up(); });
  require(!session, "a session ends with its connection");
  require(!has_exited(*caf::actor_cast<caf::abstract_actor*>(at.offered)),
          "a client ends no actor");
}

std::vector<seed> seeds() {
  member& at = the_member();
  const auto payload = [&](caf::message contents) {
    return encode_for_link(at.context->remote().context(),
                           make_element(nullptr, {}, std::move(contents))->content())
        .payload;
  };
  const auto request_id = caf::make_message_id(1).integer_value();
  const auto plain = caf::make_message_id().integer_value();
  const auto theirs =
      caf::actor_cast<caf::actor>(proxy_base::placeholder(at.system, node_id_of(origin{7}), 5));
  const std::vector<client_note> notes{
      {.what = verb::find, .number = 1, .name = "actor", .interface = {"a"}},
      {.what = verb::subscribe, .number = 2, .name = "topic"},
      {.what = verb::message,
       .number = plain,
       .name = "topic",
       .kind = service_kind::topic,
       .payload = payload(caf::make_message(1))},
      {verb::message,
       request_id,
       5,
       "actor",
       {},
       {},
       {},
       {},
       errc::invalid_argument,
       payload(caf::make_message(std::string{"text"}, 1.5))},
      {verb::message,
       request_id,
       5,
       "entities",
       "key",
       service_kind::entities,
       {},
       {},
       errc::invalid_argument,
       payload(caf::make_message(buffer{byte_count{9}}))},
      {.what = verb::message,
       .number = plain,
       .name = "actor",
       .handles = {5},
       .payload = payload(caf::make_message(theirs))},
      {.what = verb::message,
       .number = plain,
       .name = "actor",
       .payload = payload(caf::make_message(at.hidden))},
      {.what = verb::message,
       .number = plain,
       .name = "actor",
       .payload = payload(caf::make_message(caf::exit_msg{{}, caf::exit_reason::kill}))},
      {.what = verb::unsubscribe, .name = "topic"},
      {verb::ping},
      {verb::credit, 100},
      {verb::goodbye}};
  proxy_base::of(caf::actor_cast<actor_ptr>(theirs)).signal_exit({});
  std::vector<seed> all{seed{} << std::uint8_t{0}};
  for (const client_note& each : notes) {
    const seed one = seed{} << static_cast<std::uint16_t>(each.encode().size()) << each.encode();
    all.front() << one;
    all.push_back(seed{} << std::uint8_t{0} << one);
  }
  return all;
}

const target client_target{"client", run, seeds};

} // namespace tutti::fuzz::clients
