#pragma once

#include "actors/core/tracer.hpp"
#include "actors/remote/courier_peers.hpp"
#include "runtime/base/printable.hpp"

#include <fmt/core.h>

namespace tutti::detail {

/// Counts the letters that hold messages by their types, and draws them in the trace. They keep
/// their order, so both sides number the arrows alike. It needs the progress lock.
class letter_log {
public:
  letter_log(remote_context& context, courier_peers& peers, tracer* trace)
      : context_(context), peers_(peers), trace_(trace) {}

  /// These return null for a letter of the courier's own.
  const message_kinds::kind* note_sent(letter_form form, byte_view message) {
    if (form.kind != letter_kind::message)
      return nullptr;
    auto& kind = kinds_.of(message, own_kinds_, context_.types().names());
    ++kind.second.sent;
    return &kind;
  }

  const message_kinds::kind* note_received(process_id peer, letter_form form, byte_view message) {
    if (form.kind != letter_kind::message)
      return nullptr;
    courier_peer& from = peers_[peer];
    auto& kind = kinds_.of(message, from.kinds, from.types->names());
    ++kind.second.received;
    return &kind;
  }

  bool traces() const { return trace_ != nullptr; }

  /// `sender` and `receiver` describe the actors, and are empty where there is none.
  void draw(bool outgoing, process_id peer, const letter& drawn, const message_kinds::kind* kind,
            const std::string& sender, const std::string& receiver) {
    constexpr std::array kinds{"message", "link", "unlink", "service", "exit"};
    const caf::message_id id{drawn.header.word};
    const char* const what = kind == nullptr
                                 ? kinds.at(static_cast<std::size_t>(form_of(drawn.header).kind))
                             : id.is_request()  ? "request"
                             : id.is_response() ? "response"
                                                : "message";
    auto details = fmt::format(R"("bytes":{},"kind":"{}")", drawn.body.size(), what);
    const auto add = [&](const char* key, const std::string& text) {
      if (!text.empty())
        details += fmt::format(R"(,"{}":{})", key, json_string(text));
    };
    add("sender", sender);
    add("receiver", receiver);
    add("types", kind != nullptr ? kind->first : std::string{});
    auto& count = outgoing ? peers_[peer].letters_drawn_out : peers_[peer].letters_drawn_in;
    trace_->arrow({outgoing, peer, first_number + ++count, trace_->now()},
                  outgoing ? "letter out" : "letter in", details);
  }

  const message_kinds& kinds() const { return kinds_; }

private:
  /// The endpoints number their own arrows from 0.
  static constexpr std::uint64_t first_number = std::uint64_t{1} << 62;

  remote_context& context_;
  courier_peers& peers_;
  tracer* trace_;
  message_kinds kinds_;
  message_kinds::index own_kinds_;
};

} // namespace tutti::detail
