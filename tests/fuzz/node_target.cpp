// All that a proven peer may say: to the endpoint, the pool, the courier, the membership actor and
// a communicator. The input is a list of moves, of the node's user and of its peer.

#include "fuzz/mirror.hpp"

#include <tutti/remote.hpp>

#include <caf/send.hpp>

namespace tutti::fuzz::nodes {

using namespace std::chrono_literals;
using test::bytes;

enum class move : std::uint8_t {
  // The peer's.
  reflect,
  alter,
  resize,
  repeat,
  lose,
  invent,
  gossip,
  scribble,
  clog,
  // The user's.
  send,
  receive,
  probe,
  send_active,
  flush,
  collective,
  look_up,
  mail,
  cancel,
  wait,
  end,
  count
};

constexpr int most_moves = 64;
constexpr std::array<std::size_t, 6> sizes{0, 8, 1000, 12'000, 20'000, 70'000};

/// Answers, and holds on to the last handle that it was sent.
caf::behavior make_server(caf::event_based_actor* self, std::shared_ptr<caf::actor> kept) {
  self->set_default_handler(caf::drop);
  self->set_error_handler([](caf::error&) {});
  return {
      [](caf::add_atom, int number) { return number + 1; }, [](int) {},
      [](const buffer& data, const std::string&) { touch(data.bytes()); },
      [self](caf::forward_atom, const caf::actor& to, int variant) {
        if (variant == 0)
          self->request(to, caf::infinite, caf::add_atom_v, 1).then([](int) {}, [](caf::error&) {});
        else if (variant == 1)
          self->send(to, caf::put_atom_v, caf::actor{self}, to);
        else if (variant == 2)
          self->monitor(to);
        else
          self->link_to(to);
      },
      [kept = std::move(kept)](caf::put_atom, const caf::actor& other, const caf::actor&) {
        *kept = other;
      }};
}

class game {
public:
  explicit game(input moves)
      : in_(moves), peer_(static_cast<mirror::likeness>(in_.choose(3)), quick_to_stop()) {
    (void)peer_.node().publish("servant", server_);
    (void)peer_.node().join_group("servants", server_);
    peer_.node().set_handler(handler_id{1}, [](rank, std::span<const std::byte> data) {
      require(data.size() <= max_active_message.value(), "an active message is within its limit");
      touch(data);
    });
  }

  void play() {
    for (int i = 0; i < most_moves && !in_.empty(); ++i) {
      const auto next = static_cast<move>(in_.choose(static_cast<unsigned>(move::count)));
      next < move::send ? peer_makes(next) : user_makes(next);
      peer_.cluster.step();
    }
    peer_.hang_up();
    caf::anon_send_exit(server_, caf::exit_reason::kill);
    peer_.cluster.core(0).begin_stop();
    for (int steps = 0; !peer_.cluster.core(0).stopped(); ++steps) {
      require(steps < 1000, "the node stops");
      peer_.cluster.step(100ms);
    }
    for (const auto& each : started_)
      require(each(false), "every request ends");
    *remote_ = nullptr;
  }

private:
  static detail::config quick_to_stop() {
    auto values = test::tiny_pool();
    values.stop_timeout = 10ms;
    values.stall_limit = 1h;
    values.actor_window = byte_count{4 << 10};
    return values;
  }

  void peer_makes(move next) {
    if (next == move::reflect)
      return peer_.reflect(in_.take<std::uint8_t>());
    if (next == move::invent)
      return peer_.hear({in_.take<detail::frame_header>(), copy(in_.take_bytes(in_.choose(128)))});
    if (next == move::gossip)
      return gossip();
    if (next == move::scribble)
      return scribble();
    if (next == move::clog)
      return peer_.set_full(in_.choose(2) == 1);
    if (!peer_.speaks())
      return;
    auto frame = next == move::repeat ? peer_.said.front() : peer_.take();
    if (next == move::alter)
      alter(frame);
    if (next == move::resize)
      frame.payload.resize(in_.take<std::uint16_t>());
    if (next != move::lose)
      peer_.hear(frame);
  }

  static bytes copy(std::span<const std::byte> data) { return {data.begin(), data.end()}; }

  /// Overwrites a few bytes of the header, or near either end of the payload.
  void alter(mirror::utterance& frame) {
    const auto where = in_.choose(3);
    const auto all =
        where == 0 ? std::as_writable_bytes(std::span{&frame.header, 1}) : std::span{frame.payload};
    const std::size_t offset = in_.take<std::uint8_t>() % (all.size() + 1);
    const auto place = where == 2 ? all.last(offset) : all.subspan(offset);
    const auto patch = in_.take_bytes(1 + in_.choose(8));
    std::ranges::copy(patch.first(std::min(patch.size(), place.size())), place.begin());
  }

  /// News of a few processes, which chance would seldom spell.
  void gossip() {
    const auto bits = in_.take<std::uint8_t>();
    const auto id = detail::process_at(bits % 4, bits / 4 % 2);
    auto news = peer_.cluster.core(0).peers().at(index_of(id)).value_or(detail::record{});
    news.id = id;
    news.state = static_cast<detail::member_state>(bits / 8 % 4 % 3);
    news.turns = bits / 32 % 4;
    news.leave = bits >= 128 ? detail::duration::max() : 1s;
    peer_.hear({header_of(detail::frame_kind::update, 0), seed{} << news.encode()});
  }

  void scribble() {
    const auto what = in_.choose(4);
    if (what == 0)
      peer_.copies_fail = !peer_.copies_fail;
    else if (what == 1)
      peer_.claims.retractions = in_.choose(4);
    else
      peer_.claims.cursors[7 - in_.choose(8)].open(in_.choose(8), {in_.choose(8), in_.choose(256)});
  }

  void user_makes(move next) {
    const communicator& world = peer_.world();
    const auto variant = in_.take<std::uint8_t>();
    const auto size = sizes[variant % sizes.size()];
    const tag label{variant / 8U % 2};
    const bool other_way = variant / 16 % 2 == 1;
    const deadline limit = variant >= 224 ? within(1ms) : deadline{};
    switch (next) {
    case move::send:
      return keep(other_way ? world.send_synchronous(1, label, bytes(size), limit)
                            : world.send(1, label, bytes(size), limit));
    case move::receive:
      return keep(other_way ? world.receive(any_source, any_tag, bytes(size), limit)
                            : world.receive(1, label, bytes(size), limit));
    case move::probe:
      return other_way ? keep(world.matched_probe(1, label)) : keep(world.probe(1, label));
    case move::send_active:
      return keep(peer_.node().send_active(1, handler_id{label.value()}, bytes(size)));
    case move::flush:
      return keep(world.flush(1));
    case move::collective:
      return start_collective(variant / 8 % 8, size);
    case move::look_up:
      if (other_way)
        return keep(peer_.node().open_group("servants"));
      return peer_.node()
          .lookup(1, "servant")
          .then([kept = remote_](caf::actor& found) { *kept = found; }, [](const error&) {});
    case move::mail:
      return mail(variant / 8 % 8, size);
    case move::cancel:
      return started_.empty() ? void() : (void)started_[variant % started_.size()](true);
    case move::wait:
      return peer_.cluster.step(variant * 10ms);
    default:
      return end(variant % 4);
    }
  }

  void start_collective(int which, std::size_t size) {
    const communicator& world = peer_.world();
    if (which == 0)
      keep(world.barrier());
    else if (which == 1)
      keep(world.allreduce(std::vector<int>(size / 4), sum));
    else if (which == 2)
      keep(world.broadcast(static_cast<int>(size / 8 % 2), bytes(size)));
    else if (which == 3)
      keep(world.allgather(bytes(size), bytes(2 * size)));
    else if (which == 4)
      keep(world.duplicate());
    else if (which == 5)
      keep(world.agree(1));
    else if (which == 6)
      keep(world.shrink());
    else
      world.revoke();
  }

  void mail(int which, std::size_t size) {
    if (!*remote_)
      return;
    if (which < 4)
      caf::anon_send(server_, caf::forward_atom_v, *remote_, which);
    else if (which == 4)
      caf::anon_send(*remote_, buffer{byte_count{size}}, std::string{});
    else
      caf::anon_send(*remote_, buffer{}, std::string(size, 'x'));
  }

  void end(int how) {
    if (how == 0)
      keep(peer_.node().quiesce());
    else if (how == 1)
      keep(peer_.node().resume());
    else if (how == 2)
      caf::anon_send_exit(server_, caf::exit_reason::user_shutdown);
    else
      peer_.cluster.core(0).begin_stop();
  }

  template <class T>
  void keep(request<T> made) {
    started_.emplace_back([kept = std::make_shared<request<T>>(std::move(made))](bool cancel) {
      if (cancel)
        kept->cancel();
      return kept->ended();
    });
  }

  input in_;
  mirror peer_;
  std::shared_ptr<caf::actor> remote_ = std::make_shared<caf::actor>();
  caf::actor server_ = peer_.node().spawn_pinned(make_server, remote_);
  /// Each can cancel its request, and says whether it has ended.
  std::vector<std::function<bool(bool)>> started_;
};

std::vector<seed> seeds() {
  using enum move;
  using step = std::pair<move, std::uint8_t>;
  constexpr step all{reflect, 255};
  constexpr step one{reflect, 1};
  const std::vector<std::vector<step>> scenarios{
      {{send, 1}, {send, 2}, one, {probe, 0}, {receive, 1}, {receive, 18}, {flush, 0}, all},
      {{receive, 5}, {send, 5}, one, one, one, one, {send, 20}, {receive, 2}, one, one, all},
      {{send, 5}, {cancel, 0}, one, one, {send, 239}, one, {probe, 24}, {wait, 1}, all},
      {{send_active, 9}, {send_active, 2}, one, one, all, {wait, 200}, all},
      {{collective, 0},
       one,
       {collective, 8},
       one,
       {collective, 11},
       all,
       {collective, 26},
       one,
       all},
      {{collective, 32}, one, one, all, {collective, 16}, {wait, 150}, one, all, {cancel, 1}, all},
      {{look_up, 0}, one, one, one, all, {mail, 0}, one, {mail, 8}, one, all, {wait, 30}, all},
      {{look_up, 0},
       all,
       {mail, 34},
       one,
       all,
       {mail, 46},
       one,
       all,
       {mail, 24},
       one,
       {end, 2},
       all},
      {{look_up, 16}, one, one, one, all, {end, 2}, one, all},
      {{send, 4}, {end, 0}, one, one, one, all, {end, 1}},
      {{gossip, 2}, {gossip, 6}, {gossip, 14}, {gossip, 33}, {wait, 90}, {gossip, 65}, all},
      {{collective, 40}, one, one, all, {collective, 48}, one, all},
      {{send, 4}, {receive, 4}, one, one, {collective, 56}, one, one, all},
      {{gossip, 3}, {gossip, 19}, one, {gossip, 5}, {gossip, 16}},
      {{send, 4}, {receive, 4}, {end, 3}, one, one, all}};
  std::vector<seed> made;
  for (std::uint8_t kind = 0; kind < 3; ++kind) {
    for (const auto& scenario : scenarios) {
      made.push_back(seed{} << kind);
      for (const auto& [next, variant] : scenario)
        made.back() << next << variant;
    }
  }
  // Without credit, the sender offers its backlog to the receives that are forwarded.
  made.push_back(seed{} << std::uint8_t{0});
  for (int i = 0; i < 45; ++i)
    made.back() << send << std::uint8_t{16};
  made.back() << send << std::uint8_t{9} << receive << std::uint8_t{9} << reflect
              << std::uint8_t{255};
  return made;
}

const target node_target{"node", [](input moves) { game{moves}.play(); }, seeds};

} // namespace tutti::fuzz::nodes
