// Either side of the handshake, from a peer that lacks the secret. Or what strangers say to rank 0
// before the job has started, and what they are told.

#include "fuzz/fuzz.hpp"
#include "transports/directory/directory.hpp"
#include "transports/handshake/handshake.hpp"
#include "transports/join/rendezvous_server.hpp"
#include "transports/sockets/address.hpp"

namespace tutti::fuzz::joining {

using namespace detail;

/// A channel whose frames come from the caller. What is sent over it is dropped.
class scripted_channel final : public channel {
public:
  /// `handle` is null again once the channel has been destroyed.
  explicit scripted_channel(scripted_channel*& handle)
      : channel({.transport = "script"}), handle_(handle) {
    handle = this;
  }
  ~scripted_channel() override { handle_ = nullptr; }

  void bring(const frame_header& header, byte_view payload) {
    sink().on_frame(frame{header, payload, leases_});
  }

  send_status send_short(const frame_header& header, byte_view payload) override {
    return send_packed(header, payload.size(), copy_of(payload));
  }

  send_status send_packed(const frame_header&, std::size_t size, packer pack) override {
    sent_.resize(size);
    pack(sent_);
    return send_status::done;
  }

private:
  scripted_channel*& handle_;
  std::vector<std::byte> sent_;
  int leases_ = 0;
};

// -- The handshake -------------------------------------------------------------------------------

struct strict_listener final : handshake::listener {
  void on_proven(handshake&) override { require(false, "a proof needs the secret"); }
  void on_welcomed(handshake&) override { require(false, "a welcome follows a proof"); }
  void on_failed(handshake&, errc, std::string) override { failed = true; }

  bool failed = false;
};

void run_handshake(input in) {
  const std::array<std::optional<process_id>, 3> callees{std::nullopt, process_at(1), stranger};
  const auto callee = callees.at(in.choose(3));
  const credentials member{{.from = process_at(0)}, "secret"};
  const credentials outsider{{.from = stranger}, "secret"};
  strict_listener owner;
  scripted_channel* chan = nullptr;
  handshake shake{owner, in.choose(2) == 0 ? member : outsider,
                  std::make_unique<scripted_channel>(chan), callee};
  for (int frames = 0; !in.empty() && !owner.failed; ++frames) {
    require(frames < 2, "the second frame at the latest ends it");
    const frame_header header{.kind = in.take<std::uint8_t>(),
                              .tag = protocol_magic + in.choose(2),
                              .word = protocol_version + in.choose(2)};
    chan->bring(header, in.take_bytes(in.take<std::uint8_t>()));
    if (shake.premature() && in.choose(2) == 0)
      shake.pass_to(owner, member);
  }
}

std::vector<seed> handshake_seeds() {
  const auto frame_of = [](handshake_step step, const seed& payload) {
    return seed{} << step << std::uint16_t{0} << static_cast<std::uint8_t>(payload.size())
                  << payload;
  };
  const greeting hello{.from = process_at(1)};
  std::vector<seed> all;
  for (std::uint8_t who = 0; who < 2; ++who) {
    all.push_back(
        seed{} << std::uint8_t{0} << who << frame_of(handshake_step::greeting, seed{} << hello)
               << std::vector<char>(who) << frame_of(handshake_step::proof, seed{} << proof{}));
    all.push_back(seed{} << static_cast<std::uint8_t>(1 + who) << who
                         << frame_of(handshake_step::reply, seed{} << hello << proof{}));
  }
  all.push_back(seed{} << std::uint16_t{1} << frame_of(handshake_step::busy, {}));
  return all;
}

// -- Joining -------------------------------------------------------------------------------------

/// Uses the message as a join client would.
void take_apart(std::string_view bytes) {
  const auto said = join_protocol::decode(bytes);
  if (!said)
    return;
  const auto again = join_protocol::encode(*said);
  require(again.size() == bytes.size() && join_protocol::decode(again),
          "a message encodes as it came");
  const auto* accepted = std::get_if<join_protocol::welcome>(&*said);
  if (accepted == nullptr)
    return;
  directory peers{accepted->initial_ranks};
  for (const record& each : accepted->records) {
    peers.enter(each);
    if (const auto address = directory::address_in(each.address_record, "tcp"))
      tcp::routes_to(*address, true);
  }
  for (std::size_t rank = 0; rank < peers.initial_ranks(); ++rank)
    require(peers.at(rank).has_value(), "a welcome has every initial rank");
  for (const join_protocol::cpu_affinity& each : accepted->cpu_affinities)
    each.cpus();
}

struct rank_zero final : rendezvous_server::listener {
  explicit rank_zero(poller& loop)
      : server(loop, {.size = 3}, "", std::chrono::seconds{1}, *this) {}

  void on_rejoin_request(std::vector<record> members) override {
    server.redirect_to(std::move(members));
  }
  void on_empty() override {}

  void on_complete(join_protocol::message answer) override {
    require(join_protocol::decode(join_protocol::encode(answer)).has_value(),
            "the verdict is in range");
    server.close(answer, std::chrono::seconds{1});
  }

  rendezvous_server server;
};

void run_join(input in) {
  manual_clock time;
  const auto loop = poller::make(time).value();
  std::array<scripted_channel*, 4> channels{};
  {
    rank_zero root{*loop};
    root.server.open({});
    while (!in.empty()) {
      time.advance(std::chrono::milliseconds{10} * in.take<std::uint8_t>());
      loop->check_events_soon();
      loop->step();
      scripted_channel*& chan = channels.at(in.choose(channels.size()));
      if (chan == nullptr)
        root.server.take(std::make_unique<scripted_channel>(chan));
      const auto to_follow = in.take<std::uint8_t>();
      const auto piece = in.take_bytes(in.take<std::uint16_t>());
      take_apart({reinterpret_cast<const char*>(piece.data()), piece.size()});
      chan->bring({.kind = join_protocol::frame_kind, .word = piece.size() + to_follow}, piece);
    }
    root.server.missing();
  }
  loop->collect_garbage();
}

std::vector<seed> join_seeds() {
  const auto from = [](std::uint8_t chan, const join_protocol::message& what) {
    const auto bytes = join_protocol::encode(what);
    return seed{} << std::uint8_t{0} << chan << std::uint8_t{0}
                  << static_cast<std::uint16_t>(bytes.size()) << bytes;
  };
  const record who{{}, {}, "host", "\3tcp\7\1\2\4\1\2\3\4"};
  const auto asks = [&](int rank) {
    return join_protocol::join_request{.rank = rank, .size = 3, .who = who, .where = {{}, "\3"}};
  };
  const snapshot state{.counters = {{"pool", {{"rank", "0"}}, {{"matched", 1}, {"posted", 2}}}},
                       .pending = {{"flush", "to answer", {process_at(1)}}}};
  return {from(0, asks(1)) << from(0, join_protocol::status_request{}) << from(1, asks(2)),
          from(0, asks(1)) << from(1, join_protocol::rejoin_request{3, "", {who}})
                           << from(2, asks(-1)),
          from(0, join_protocol::welcome{.rank_0_address = "[::1]:80",
                                         .records = {who},
                                         .cpu_affinities = {{{}, "\1"}}}),
          from(0, join_protocol::redirect{"wait", {who}}),
          from(0, join_protocol::stats_request{true, 1})
              << from(1, join_protocol::stats_reply{.records = {who}, .state = state}),
          from(0, join_protocol::refusal{.reason = "no"})
              << from(1, join_protocol::join_status{1, "rank 1"})};
}

// -- Both ----------------------------------------------------------------------------------------

void run(input in) {
  if (in.choose(2) == 0)
    run_handshake(in);
  else
    run_join(in);
}

std::vector<seed> seeds() {
  std::vector<seed> all;
  for (const seed& each : handshake_seeds())
    all.push_back(seed{} << std::uint8_t{0} << each);
  for (const seed& each : join_seeds())
    all.push_back(seed{} << std::uint8_t{1} << each);
  return all;
}

const target joining_target{"joining", run, seeds};

} // namespace tutti::fuzz::joining
