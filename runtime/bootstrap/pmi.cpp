// The client of PMI-1, which has a line of `name=value` words for each request and for each answer.

#include "runtime/base/forks.hpp"
#include "runtime/base/split_text.hpp"
#include "runtime/base/waiting.hpp"
#include "runtime/bootstrap/key_value_store.hpp"
#include "runtime/bootstrap/launcher_clients.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"
#include "runtime/settings/setting_text.hpp"

#include <climits>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include <sys/socket.h>

namespace tutti::detail {
namespace {

/// Servers read lines of 1,024 bytes at most, which also hold the names of the store and the key.
constexpr std::int64_t longest_pmi_value = 640;
constexpr std::size_t longest_pmi_answer = 4096;

/// Values go in pieces, in hex. Each begins with a letter that tells whether it is the last.
constexpr char more_follows = 'm';
constexpr char last_piece = 'z';

/// The value of the word `name=` in `line`. Servers differ in the order of the words.
std::string_view field_of(std::string_view line, std::string_view name) {
  for (const auto word : split_text(line, ' '))
    if (word.starts_with(name) && word.substr(name.size()).starts_with('='))
      return word.substr(name.size() + 1);
  return {};
}

bool append_from_hex(std::string_view hex, std::string& bytes) {
  for (; hex.size() >= 2; hex.remove_prefix(2)) {
    unsigned char byte = 0;
    if (std::from_chars(hex.data(), hex.data() + 2, byte, 16).ptr != hex.data() + 2)
      return false;
    bytes += static_cast<char>(byte);
  }
  return hex.empty();
}

constexpr auto pmi_launcher = "the launcher (PMI_FD)";

tl::unexpected<error> pmi_failure(const std::string& problem) {
  return start_failure(fmt::format("{} {}", pmi_launcher, problem));
}

class pmi_store final : public key_value_store {
public:
  pmi_store(int socket, int rank, int size, std::chrono::nanoseconds limit)
      : socket_(socket), inode_(socket_inode(socket)), rank_(rank), size_(size), limit_(limit) {}

  ~pmi_store() override {
    if (piece_bytes_ != 0)
      static_cast<void>(ask("cmd=finalize", "finalize_ack"));
  }

  result<void> initialise() {
    const auto limits =
        ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init").and_then([&](auto&&) {
          return ask("cmd=get_maxes", "maxes");
        });
    const auto name =
        limits.and_then([&](auto&&) { return ask("cmd=get_my_kvsname", "my_kvsname"); });
    if (!name)
      return tl::unexpected{name.error()};
    name_ = field_of(*name, "kvsname");
    const auto room = parse_number(field_of(*limits, "vallen_max"), measure::count, 8, INT_MAX);
    if (!room || name_.empty())
      return pmi_failure("offers no store that can be used");
    // The limit includes the piece's first letter, and a closing NUL.
    piece_bytes_ = (std::min(*room, longest_pmi_value) - 2) / 2;
    return {};
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  result<void> put(const std::string& key, const std::string& value) override {
    std::string_view rest = value;
    for (int index = 0; index == 0 || !rest.empty(); ++index) {
      const auto piece = rest.substr(0, piece_bytes_);
      rest.remove_prefix(piece.size());
      const auto request = fmt::format("cmd=put kvsname={} key={}-{}-{} value={}{:02x}", name_, key,
                                       rank_, index, rest.empty() ? last_piece : more_follows,
                                       fmt::join(std::as_bytes(std::span{piece}), ""));
      if (const auto done = ask(request, "put_result"); !done)
        return tl::unexpected{done.error()};
    }
    return {};
  }

  result<bool> fence(std::chrono::nanoseconds limit) override {
    if (const auto sent = send("cmd=barrier_in"); !sent)
      return tl::unexpected{sent.error()};
    if (!becomes_ready(socket_, POLLIN, limit))
      return false;
    return receive("barrier_out").map([](auto&&) { return true; });
  }

  result<std::string> get(int owner, const std::string& key) override {
    std::string value;
    for (int index = 0; value.size() <= launcher_protocol::max_record_bytes; ++index) {
      const auto answer = ask(
          fmt::format("cmd=get kvsname={} key={}-{}-{}", name_, key, owner, index), "get_result");
      if (!answer)
        return answer;
      const auto piece = field_of(*answer, "value");
      if (piece.size() < (piece.starts_with(last_piece) ? 1U : 2U) ||
          !append_from_hex(piece.substr(1), value))
        break;
      if (piece.front() == last_piece)
        return value;
    }
    return pmi_failure(fmt::format("garbled what rank {} gave it", owner));
  }

  bool abort_job(int status) override {
    if (!send(fmt::format("cmd=abort exitcode={}", status)))
      return false;
    // There is no answer. A launcher that saw our exit first might not read on.
    becomes_ready(socket_, POLLIN, std::chrono::seconds{1});
    return true;
  }

private:
  result<std::string> ask(const std::string& request, std::string_view answer) const {
    return send(request).and_then([&] { return receive(answer); });
  }

  result<void> send(const std::string& request) const {
    // An MPI library in this process closes the socket when it is finalised.
    if (socket_inode(socket_) != inode_)
      return pmi_failure("has been left already");
    const auto line = request + '\n';
    for (std::string_view rest = line; !rest.empty();) {
      const auto sent = ::send(socket_, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent >= 0)
        rest.remove_prefix(sent);
      else if (errno != EINTR && errno != EAGAIN)
        return pmi_failure("has gone");
      else if (!becomes_ready(socket_, POLLOUT, limit_))
        return pmi_failure("does not answer");
    }
    return {};
  }

  /// A server says nothing unasked, so no read goes past the line.
  result<std::string> receive(std::string_view expected) const {
    std::string line;
    while (!line.ends_with('\n') && line.size() < longest_pmi_answer)
      if (auto got = receive_more(socket_, line, longest_pmi_answer, limit_, pmi_launcher); !got)
        return tl::unexpected{got.error()};
    line.pop_back();
    if (const auto command = field_of(line, "cmd"); command != expected)
      return pmi_failure(fmt::format("said '{}' in place of {}", command.substr(0, 40), expected));
    if (const auto code = field_of(line, "rc"); !code.empty() && code != "0")
      return pmi_failure(
          fmt::format("refused, with {} rc={} {}", expected, code, field_of(line, "msg")));
    return line;
  }

  int socket_; ///< Borrowed.
  std::optional<ino_t> inode_;
  int rank_;
  int size_;
  std::chrono::nanoseconds limit_;
  std::string name_;
  std::size_t piece_bytes_ = 0;
};

} // namespace

result<std::unique_ptr<key_value_store>> open_pmi(int socket, int rank, int size,
                                                  std::chrono::nanoseconds limit) {
  auto store = std::make_unique<pmi_store>(socket, rank, size, limit);
  if (const auto connected = store->initialise(); !connected)
    return tl::unexpected{connected.error()};
  close_in_forks(socket);
  return store;
}

} // namespace tutti::detail
