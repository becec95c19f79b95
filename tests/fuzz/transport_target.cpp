// What the transports parse: a TCP stream with and without TLS, shared memory, and addresses.

#include "fuzz/fuzz.hpp"
#include "transports/directory/directory.hpp"
#include "transports/handshake/handshake_message.hpp"
#include "transports/shm/connection.hpp"
#include "transports/shm/memory_file.hpp"
#include "transports/sockets/address.hpp"
#include "transports/tcp/connection.hpp"

#include <sys/socket.h>

namespace tutti::fuzz::transports {

using namespace detail;

enum class subject : std::uint8_t { stream, stream_in_tls, tls_greeting, segment, address, count };

struct reading_sink final : channel_sink {
  void on_frame(frame&& arrived) override {
    require(!closed, "no frame follows the end");
    require(trusts_peer() || arrived.payload().size() <= max_unproven_frame,
            "an unproven peer's frames are small");
    touch(arrived.payload());
    ++frames;
  }
  void on_landed(region_key, std::size_t) override {
    require(trusts_peer(), "an unproven peer puts nothing");
  }
  void on_closed(std::string) override { require(!std::exchange(closed, true), "one end"); }
  bool trusts_peer() const override { return frames >= frames_to_prove; }

  unsigned frames_to_prove = 0;
  unsigned frames = 0;
  bool closed = false;
};

struct no_transport final : source {
  bool poll() override { return false; }
  bool arm() override { return true; }
};

/// A poller, and the two ends of a socket.
struct bench {
  bench() {
    std::array<int, 2> ends{};
    require(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "sockets");
    ours = unique_fd{ends[0]};
    theirs = unique_fd{ends[1]};
  }

  template <class Connection>
  void drain(Connection& chan) {
    for (int polls = 0; polls < 1000; ++polls) {
      loop->check_events_soon();
      if (const bool woken = loop->step(); !chan.poll() && !woken)
        return;
    }
  }

  manual_clock time;
  std::unique_ptr<poller> loop = poller::make(time).value();
  no_transport transport;
  unique_fd ours;
  unique_fd theirs;
  reading_sink sink;
};

/// Lends out one context, as making it takes longer than all the rest.
struct tcp_state : tcp::transport_state {
  tcp_state(bench& at, bool with_tls) : transport_state{*at.loop, at.transport} {
    if (with_tls)
      tls.reset(&context());
  }
  ~tcp_state() { (void)tls.release(); }

  static tcp::tls_context& context() {
    static const auto made = std::make_unique<tcp::tls_context>("secret");
    return *made;
  }
};

void feed_stream(subject kind, input in) {
  bench at;
  at.sink.frames_to_prove = in.choose(3);
  const std::size_t piece = std::size_t{1} << in.choose(16);
  const std::size_t conceal_after = in.take<std::uint8_t>();
  const auto end =
      in.choose(2) == 1 && kind == subject::tls_greeting ? role::dialer : role::acceptor;
  tcp_state all{at, kind != subject::stream};
  tcp::connection chan{all, std::move(at.ours), end};
  chan.deliver_to(&at.sink);
  auto memory = std::make_unique<std::vector<std::byte>>(300);
  const exposed_region region{region_key{1}, *memory};
  chan.expose(region);

  tcp::tls_session peer{tcp_state::context(), at.theirs.get(), role::dialer};
  for (; kind == subject::stream_in_tls && !peer.established(); at.drain(chan))
    peer.shake_hands();
  for (std::size_t turn = 1; !in.empty() && !at.sink.closed; ++turn) {
    const auto next = in.take_bytes(piece);
    if (peer.established())
      peer.send(next, {});
    else
      ::send(at.theirs.get(), next.data(), next.size(), MSG_NOSIGNAL);
    at.drain(chan);
    if (turn == conceal_after) {
      chan.conceal(region.key);
      memory.reset();
    }
  }
  at.theirs = {};
  at.drain(chan);
  require(at.sink.closed, "the end is noticed");
  require(kind != subject::tls_greeting || at.sink.frames == 0, "TLS needs the secret");
}

/// The peer offers a file, and then writes anywhere in it but the payloads.
void scribble_on_segment(input in) {
  bench at;
  shm::transport_state all{*at.loop, at.transport, false};
  shm::connection chan{all, std::move(at.ours), nullptr};
  chan.deliver_to(&at.sink);
  const auto flaw = in.choose(16);
  const auto file = shm::create_memory_file(sizeof(shm::segment) - (flaw == 1 ? 1 : 0)).value();
  (void)shm::send_file(at.theirs.get(), flaw == 2 ? at.loop->descriptor() : file.get(),
                       protocol_version + (flaw == 3 ? 1 : 0), nullptr);
  at.drain(chan);
  require(at.sink.closed == (flaw >= 1 && flaw <= 3), "only a sound segment is taken");
  if (at.sink.closed)
    return;
  const shm::mapped_segment shared{
      static_cast<shm::segment*>(shm::map_memory_file(file.get(), sizeof(shm::segment)).value())};
  struct bounded final : channel_sink {
    // ASan does not know the bounds within a mapping.
    void on_frame(frame&& arrived) override {
      require(arrived.payload().size() <= ring::max_payload, "a frame is within its limit");
      touch(arrived.payload());
    }
    void on_closed(std::string) override {}
  } sink;
  chan.deliver_to(&sink);
  for (std::uint32_t written = 0; !in.empty(); at.drain(chan)) {
    auto& side = shared->sides[in.choose(2)];
    switch (in.choose(7)) {
    case 0:
      side.inbox.cell_after(written).label = std::bit_cast<ring::label>(in.take<std::uint32_t>());
      side.inbox.cell_after(written).number = written + 1;
      ++written;
      break;
    case 1:
      side.inbox.cells[in.choose(ring::cell_count)].number = in.take<std::uint32_t>();
      break;
    case 2:
      side.inbox.freed = in.take<std::uint64_t>();
      break;
    case 3:
      side.wake_for = in.take<std::uint8_t>();
      break;
    case 4:
      shared->reply_slot.label = std::bit_cast<ring::label>(in.take<std::uint32_t>());
      shared->reply_slot.number = 2 * written + static_cast<std::uint32_t>(in.choose(4));
      break;
    case 5:
      chan.send_short({}, {});
      break;
    default:
      chan.send_packed({}, in.take<std::uint16_t>() % (ring::max_payload + 1),
                       [](std::span<std::byte> out) { std::ranges::fill(out, std::byte{1}); });
    }
  }
}

void read_records(input in) {
  directory peers;
  for (auto text = in.take_rest_as_text(); const auto next = record::take(text);) {
    const auto encoded = next->encode();
    std::string_view again = encoded;
    require(record::take(again)->encode() == encoded, "a record survives being passed on");
    peers.enter(*next);
    peers.describe(next->id);
    if (const auto address = peers.address(next->id, "tcp"))
      for (const bool same_host : {false, true})
        tcp::routes_to(*address, same_host);
    if (const auto address = peers.address(next->id, "shm"))
      require(shm::abstract_name::at(*address).size <= sizeof(sockaddr_un), "a name fits");
  }
}

void run(input in) {
  const auto kind = static_cast<subject>(in.choose(static_cast<unsigned>(subject::count)));
  if (kind == subject::segment)
    scribble_on_segment(in);
  else if (kind == subject::address)
    read_records(in);
  else
    feed_stream(kind, in);
}

/// What a real dialer says first.
std::vector<std::byte> client_hello() {
  const bench at;
  tcp::tls_session{tcp_state::context(), at.theirs.get(), role::dialer}.shake_hands();
  std::vector<std::byte> said(max_unproven_frame);
  said.resize(::recv(at.ours.get(), said.data(), said.size(), 0));
  return said;
}

std::vector<seed> seeds() {
  using namespace std::string_literals;
  using u8 = std::uint8_t;
  const std::array<u8, 4> manner{1, 6, 0, 0};
  seed stream;
  stream << tcp::record{.size = 3} << "abc"s
         << tcp::record{100, tcp::record::type::put, {.tag = 1, .word = 200}}
         << std::string(100, 'p') << tcp::record{.size = 2500} << std::string(2500, 'f');
  seed cells;
  for (const std::uint32_t size :
       {0, 32, 33, 16 << 10, 16 << 10, 16 << 10, 16 << 10, 16 << 10, 9000})
    cells << u8{1} << u8{0} << size << u8{0} << u8{4} << static_cast<std::uint16_t>(size);
  const record member{.host_name = "a",
                      .address_record =
                          "\3\0tcp\16\0\1\2\4\x7f\0\0\1\6\x7f\0\0\2\1\3\3\0shm\2\0ab"s};
  return {seed{} << subject::stream << manner << stream,
          seed{} << subject::stream_in_tls << manner << stream,
          seed{} << subject::stream << manner << client_hello(),
          seed{} << subject::tls_greeting << manner << client_hello(),
          seed{} << subject::tls_greeting << manner << tcp::tls_mismatch,
          seed{} << subject::segment << u8{0} << cells,
          seed{} << subject::address << member.encode() << member.encode()};
}

const target transport_target{"transport", run, seeds};

} // namespace tutti::fuzz::transports
