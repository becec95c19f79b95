#include "actors/remote/packet.hpp"

#include "runtime/base/byte_io.hpp"
#include "runtime/base/thread_exit.hpp"

namespace tutti::detail {

namespace {

// With its footer, a longer message would not fit one frame, and would hold up those to other
// actors.
constexpr std::size_t largest_inline_message = 15 << 10;

/// The memory in which this thread has last serialised, for it to use again.
constinit thread_local serialised_bytes* spare_bytes = nullptr;

void free_spare_bytes() {
  delete std::exchange(spare_bytes, nullptr);
}

void keep_as_spare(serialised_bytes used) {
  if (spare_bytes != nullptr)
    *spare_bytes = std::move(used);
  else if (run_at_thread_exit<free_spare_bytes>())
    spare_bytes = new serialised_bytes{std::move(used)};
}

template <class T>
T element(byte_view array, std::size_t index) {
  T value{};
  byte_reader{array.subspan(index * sizeof value)}.plain(value);
  return value;
}

/// Cuts `count` objects off the end of `rest`.
template <class T>
std::optional<byte_view> cut(byte_view& rest, std::size_t count) {
  if (count > rest.size() / sizeof(T))
    return std::nullopt;
  const auto end = rest.last(count * sizeof(T));
  rest = rest.first(rest.size() - end.size());
  return end;
}

named_actor name_of(const actor_ptr& actor) {
  if (!actor)
    return {};
  return {static_cast<std::uint64_t>(origin_of(actor->node()).value_or(origin{})), actor->id()};
}

tl::expected<void, std::string> encode(remote_context& context, const message_contents& contents,
                                       serialised_bytes& out, attachment_list& attachments,
                                       std::vector<actor_key>& handles) {
  try {
    return context.types().encode(contents, out, attachments, handles);
  } catch (const std::exception& thrown) {
    return tl::unexpected{unwritable("of an element", thrown.what())};
  }
}

} // namespace

tl::expected<void, std::string> packet::fill(remote_context& context, letter_form form, bool shares,
                                             const message_contents& contents,
                                             std::span<const actor_ptr> stages) {
  auto encoded = spare_bytes != nullptr ? std::move(*spare_bytes) : serialised_bytes{};
  encoded.clear();
  attachment_list attachments{.shares = shares};
  std::vector<actor_key> handles;
  auto outcome = encode(context, contents, encoded, attachments, handles);
  const auto message = std::as_bytes(std::span{encoded});

  const bool attached = message.size() > largest_inline_message;
  form.full = attached || !attachments.buffers.empty() || !handles.empty() || !stages.empty() ||
              (sender && !context.is_local(sender));
  set_form(header, form);
  if (attached) {
    append_bytes(signature_of(message));
    attachments.buffers.emplace_back(std::move(encoded));
  } else {
    body.reserve(message.size() + sizeof(caf::actor_id));
    append_bytes(message);
    keep_as_spare(std::move(encoded));
  }

  std::uint64_t attached_bytes = 0;
  if (!form.full) {
    append(sender ? sender->id() : caf::actor_id{});
  } else {
    const auto count = 1 + stages.size() + handles.size();
    more = std::make_unique<extras>(extras{std::move(attachments), body.size(), count});
    more->stages.assign(stages.begin(), stages.end());
    body.reserve(body.size() + count * sizeof(named_actor) +
                 more->attachments.buffers.size() * sizeof(attachment_header) +
                 sizeof(packet_footer));
    append(name_of(sender));
    for (const actor_ptr& each : stages)
      append(name_of(each));
    for (const actor_key& each : handles)
      append(named_actor{static_cast<std::uint64_t>(each.system), each.id});
    for (const buffer& each : more->attachments.buffers) {
      const auto block = shares ? buffer_segment::reference_to(each) : block_reference{};
      append(attachment_header{each.size(), block});
      attached_bytes += block.segment == 0 ? each.size() : 0;
    }
    append(packet_footer{static_cast<std::uint32_t>(count),
                         static_cast<std::uint32_t>(stages.size()),
                         static_cast<std::uint32_t>(more->attachments.buffers.size()), attached});
  }
  cost = context.limits.cost_of(form, body.size() + attached_bytes);
  if (body.size() > largest_letter) [[unlikely]]
    outcome = tl::unexpected<std::string>{"the list of the message's actor handles is over 16 MiB"};
  return outcome;
}

// The key does not count against the window.
void packet::add_key(std::string_view key) {
  auto keyed = form();
  keyed.keyed = true;
  set_form(header, keyed);
  append_bytes(std::as_bytes(std::span{key}));
  append(static_cast<key_size>(key.size()));
}

named_actor packet::named(std::size_t index) const {
  return element<named_actor>(bytes().subspan(more->actors_at), index);
}

void packet::set_home(std::size_t index, process_id home) {
  auto changed = named(index);
  changed.home = number_of(home);
  std::memcpy(&body[more->actors_at + index * sizeof changed], &changed, sizeof changed);
}

std::optional<packet_view> packet_view::of(letter_form form, byte_view body) {
  packet_view parts;
  if (form.keyed) {
    const auto size = cut<key_size>(body, 1);
    const auto key = size ? cut<char>(body, element<key_size>(*size, 0)) : std::nullopt;
    if (!key)
      return std::nullopt;
    parts.key = byte_reader{*key}.rest;
  }
  if (!form.full) {
    const auto sender = cut<caf::actor_id>(body, 1);
    if (!sender)
      return std::nullopt;
    parts.sender = element<caf::actor_id>(*sender, 0);
  } else {
    const auto footer = cut<packet_footer>(body, 1);
    if (!footer)
      return std::nullopt;
    const auto& counts = parts.footer = element<packet_footer>(*footer, 0);
    const auto attachments = cut<attachment_header>(body, counts.attachments);
    const auto actors = cut<named_actor>(body, counts.actors);
    if (!attachments || !actors || counts.stages >= counts.actors ||
        counts.message_attached > counts.attachments)
      return std::nullopt;
    parts.attachments = *attachments;
    parts.actors = *actors;
  }
  parts.message = body;
  return parts;
}

named_actor packet_view::named(std::size_t index) const {
  return element<named_actor>(actors, index);
}

attachment_header packet_view::attachment(std::size_t index) const {
  return element<attachment_header>(attachments, index);
}

} // namespace tutti::detail
