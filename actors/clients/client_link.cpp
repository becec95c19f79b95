#include "actors/clients/client_link.hpp"

#include "actors/caf/proxy_base.hpp"
#include "runtime/base/split_text.hpp"

#include <caf/proxy_registry.hpp>
#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

constexpr int ticks_per_timeout = 4;
constexpr std::uint64_t credit_batch = client_window / 4;

/// About what a message takes in a mailbox, beyond its bytes.
constexpr std::uint64_t cost_of_note(std::size_t size) {
  return size + 192;
}

/// Leaves room for a note's other fields.
constexpr std::size_t longest_payload = longest_client_note - (64 << 10);

class handle_source final : public caf::proxy_registry::backend {
public:
  explicit handle_source(function_ref<actor_ptr(caf::actor_id)> actors) : actors_(actors) {}

  actor_ptr make_proxy(caf::node_id, caf::actor_id id) override {
    if (id == 0)
      return nullptr;
    actor_ptr found = actors_(id);
    has_refused |= !found;
    return found;
  }

  void set_last_hop(caf::node_id*) override {}

  bool has_refused = false;

private:
  function_ref<actor_ptr(caf::actor_id)> actors_;
};

} // namespace

class client_link::consumed_counter final : public consumption_counter {
public:
  explicit consumed_counter(client_link& of) : context_(of.context_), link_(of.weak_from_this()) {
    set_threshold(credit_batch);
  }

private:
  void on_threshold() override {
    context_->later([weak = link_] {
      if (const auto link = weak.lock())
        link->return_credit();
    });
  }

  std::shared_ptr<remote_context> context_;
  std::weak_ptr<client_link> link_;
};

client_link::client_link(remote_context& context, std::unique_ptr<channel> chan, duration liveness,
                         std::function<void()> serve)
    : context_(context.shared_from_this()), liveness_(liveness), serve_(std::move(serve)),
      stream_(std::move(chan), longest_client_note,
              {std::bind_front(&client_link::on_message, this),
               [this](const std::string& cause) {
                 fail({cause == message_stream::garbled ? errc::protocol_error : errc::peer_left,
                       cause});
               },
               [this](bool arrived) { silent_ticks_ = arrived ? 0 : silent_ticks_; }}),
      mailboxes_(context.loop()) {}

std::shared_ptr<client_link> client_link::open(remote_context& context,
                                               std::unique_ptr<channel> chan, duration liveness,
                                               std::function<void()> serve) {
  auto made = std::make_shared<client_link>(context, std::move(chan), liveness, std::move(serve));
  made->consumed_ = new consumed_counter{*made};
  client_note hello{client_note::verb::hello, type_table::format};
  for (const std::string& name : context.types().names())
    hello.payload.append(name).push_back('\0');
  made->send(hello);
  if (liveness > duration::zero())
    context.loop().start(made->tick_, liveness / ticks_per_timeout);
  return made;
}

void client_link::close(std::shared_ptr<client_link> link) {
  if (!link)
    return;
  link->serve_ = nullptr;
  link->fail({errc::stopped, "it was closed"});
  link->inbox.clear();
  link->mailboxes_.clear();
  poller& loop = link->context_->loop();
  loop.dispose(std::move(link));
}

void client_link::fail(fault why) {
  if (end_)
    return;
  end_ = std::move(why);
  stream_.stop();
  tick_.stop();
  serve_soon();
}

void client_link::serve_soon() {
  if (!std::exchange(is_due_, true))
    context_->later([weak = weak_from_this()] {
      const auto self = weak.lock();
      if (!self || !self->serve_)
        return;
      self->is_due_ = false;
      const auto serve = self->serve_;
      serve();
    });
}

// -- Sending -------------------------------------------------------------------------------------

void client_link::send(bytes_ptr note) {
  if (end_)
    return;
  outbox_.push_back(std::move(note));
  flush();
}

void client_link::flush() {
  for (; !outbox_.empty() && has_credit(); outbox_.pop_front()) {
    unconsumed_ += cost_of_note(outbox_.front()->size());
    stream_.send(std::move(outbox_.front()));
  }
}

void client_link::send_free(client_note::verb what, std::uint64_t number) {
  // Any note shows that we live, and a peer that never reads must not pile these up.
  if (!end_ && (what == client_note::verb::credit || stream_.unsent() == 0))
    stream_.send(std::make_shared<const std::string>(client_note{what, number}.encode()));
}

void client_link::return_credit() {
  const auto total = consumed_->consumed();
  send_free(client_note::verb::credit, total - std::exchange(credited_, total));
  consumed_->set_threshold(total + credit_batch);
}

void client_link::on_tick() {
  if (++silent_ticks_ > ticks_per_timeout)
    return fail(
        {errc::timed_out, fmt::format("no sign of life for {}",
                                      std::chrono::ceil<std::chrono::milliseconds>(liveness_))});
  if (silent_ticks_ > 1)
    send_free(client_note::verb::ping);
  context_->loop().start(tick_, liveness_ / ticks_per_timeout);
}

// -- Receiving -----------------------------------------------------------------------------------

void client_link::on_message(const std::string& bytes) {
  auto note = client_note::decode(bytes);
  if (!note || (note->what == client_note::verb::credit && note->number > unconsumed_))
    return fail({errc::protocol_error, message_stream::garbled});
  if (note->what == client_note::verb::ping)
    return send_free(client_note::verb::pong);
  if (note->what == client_note::verb::pong)
    return;
  if (note->what == client_note::verb::credit) {
    unconsumed_ -= note->number;
    flush();
    return serve_soon();
  }
  // A peer that guesses its credit, and never reads, would pile up the notes that grant it.
  if (received_ - credited_ >= client_window || stream_.unsent() > client_window / cost_of_note(0))
    return fail({errc::protocol_error, "it has sent beyond its credit"});
  received_ += cost_of_note(bytes.size());
  inbox.push_back({std::move(*note), {*consumed_, cost_of_note(bytes.size())}});
  serve_soon();
}

void client_link::meet(const client_note& first) {
  constexpr std::ptrdiff_t most_types = 1 << 16;
  if (first.what != client_note::verb::hello ||
      std::ranges::count(first.payload, '\0') > most_types)
    return fail({errc::protocol_error, message_stream::garbled});
  if (first.number != type_table::format)
    return fail({errc::incompatible, "one side has CAF 0.17 and the other CAF 1"});
  // What follows the last NUL is no name.
  const auto names = split_text(first.payload, '\0');
  types_ = context_->types().compare({names.begin(), names.end() - 1});
}

tl::expected<caf::message, std::string>
client_link::decode(const std::string& payload, function_ref<actor_ptr(caf::actor_id)> actors) {
  const tl::unexpected<std::string> foreign{"a client may send handles only to actors of its own"};
  // CAF would find an actor of this process by its ID, without asking us.
  const origin own = context_->own_origin.value_or(origin{});
  if (::memmem(payload.data(), payload.size(), &own, sizeof own) != nullptr)
    return foreign;
  handle_source source{actors};
  caf::proxy_registry proxies{context_->system, source};
  attachment_list none;
  try {
    const user_code scope{"an inspect function"};
    auto decoded = types_->decode(std::as_bytes(std::span{payload}), none, proxies);
    return source.has_refused ? foreign : std::move(decoded);
  } catch (const std::exception& thrown) {
    return tl::unexpected{unreadable("a message", thrown.what())};
  }
}

encoded_message encode_for_link(remote_context& context, const message_contents& contents) {
  encoded_message made;
  serialised_bytes bytes;
  attachment_list none{.is_closed = true};
  try {
    if (const auto written = context.types().encode(contents, bytes, none, made.handles); !written)
      made.failure = written.error();
  } catch (const std::exception& thrown) {
    made.failure = unwritable("of a message", thrown.what());
  }
  if (const auto size = bytes.size() + made.handles.size() * sizeof(caf::actor_id);
      size > longest_payload)
    made.failure = fmt::format("it has {} bytes, and the limit between a client and a job is {}",
                               size, longest_payload);
  if (made.failure.empty())
    made.payload.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return made;
}

} // namespace tutti::detail
