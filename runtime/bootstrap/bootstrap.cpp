#include "runtime/bootstrap/bootstrap.hpp"

#include "runtime/base/descriptor_passing.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/forks.hpp"
#include "runtime/base/os.hpp"
#include "runtime/base/readiness.hpp"
#include "runtime/bootstrap/foreign.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"
#include "runtime/bootstrap/own.hpp"

#include <tutti/detail/abort.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <chrono>

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace tutti::detail {
namespace {

namespace wire = launcher_protocol;
using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr auto joining = "join the job";

/// How long the launcher has, past the timeout, to say who is missing.
constexpr auto answer_timeout = 5s;

/// The socket to `tutti run`, and the process that has started a node with it.
std::atomic<int> own_launcher = -1;
std::atomic<pid_t> launched_process = 0;

/// Whether this process's last node was expelled, and none has started since.
std::atomic<bool> must_rejoin = false;

class job_of_one final : public bootstrap {
public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  const std::string& secret() const override { return secret_; }
  std::uint64_t number() const override { return number_; }

  result<std::vector<std::string>> exchange(const std::string& card) override {
    return std::vector{card};
  }

private:
  std::string secret_ = random_bytes(wire::secret_bytes);
  std::uint64_t number_ = wire::random_number();
};

tl::unexpected<error> launcher_gone() {
  return failure(errc::start_failed, joining, "the launcher has gone");
}

tl::unexpected<error> launcher_silent() {
  return failure(errc::start_failed, joining, "the launcher does not answer");
}

result<std::string> read_exactly(int fd, std::size_t count) {
  std::string bytes(count, '\0');
  for (std::size_t filled = 0; filled < count;) {
    if (!becomes_ready(fd, POLLIN, answer_timeout))
      return launcher_silent();
    const auto got = ::recv(fd, bytes.data() + filled, count - filled, MSG_DONTWAIT);
    if (got > 0)
      filled += got;
    else if (got == 0 || (errno != EINTR && errno != EAGAIN))
      return launcher_gone();
  }
  return bytes;
}

result<void> send_to_launcher(int socket, const std::string& packet, const unique_fd& passed) {
  const auto give_up = steady_clock::now() + answer_timeout;
  while (!send_with_descriptor(socket, packet, passed.get())) {
    if (errno == EPIPE || errno == ECONNRESET)
      return launcher_gone();
    // A user may have only so many descriptors in flight, and nothing signals that there is room.
    if (errno != EINTR && errno != EAGAIN && errno != ETOOMANYREFS)
      return os_failure("write to the launcher");
    if (steady_clock::now() > give_up)
      return launcher_silent();
    ::poll(nullptr, 0, 1);
  }
  return {};
}

result<std::vector<std::string>> split_cards(std::string_view body, int count) {
  std::vector<std::string> cards;
  while (std::ssize(cards) < count) {
    const auto length = wire::take<wire::card_length>(body);
    if (!length || *length > body.size())
      return failure(errc::protocol_error, joining, "the launcher's answer is cut short");
    cards.emplace_back(body.substr(0, *length));
    body.remove_prefix(*length);
  }
  return cards;
}

class launcher_client final : public bootstrap {
public:
  launcher_client(const config& values, const wire::greeting& hello)
      : socket_(values.launcher_fd), rank_(values.rank), size_(values.size),
        timeout_(values.start_timeout), secret_(hello.secret.begin(), hello.secret.end()),
        restarted_(hello.restarted != 0) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  const std::string& secret() const override { return secret_; }
  std::uint64_t number() const override { return number_; }

  result<std::vector<std::string>> exchange(const std::string& card) override {
    auto cards = ask(wire::purpose::exchange, card);
    if (cards && step_ == wire::last_step)
      must_rejoin = false;
    step_ += cards ? 1 : 0;
    return cards;
  }

  result<std::vector<std::string>> running() override {
    if (must_rejoin)
      return ask(wire::purpose::expelled, {});
    return restarted_ ? ask(wire::purpose::running, {}) : std::vector<std::string>{};
  }

  // Without a launcher there is nobody who could ask.
  void tell_rejoined(const std::string& card) override {
    must_rejoin = false;
    static_cast<void>(ask(wire::purpose::rejoined, card));
  }

private:
  result<std::vector<std::string>> ask(wire::purpose what, const std::string& card) {
    const auto stream = post(what, card);
    if (!stream)
      return tl::unexpected{stream.error()};
    if (!becomes_ready(stream->get(), POLLIN, timeout_))
      ::shutdown(stream->get(), SHUT_WR);

    const auto head = read_exactly(stream->get(), sizeof(wire::answer));
    if (!head)
      return tl::unexpected{head.error()};
    std::string_view head_bytes = *head;
    const auto answer = *wire::take<wire::answer>(head_bytes);
    const auto body = read_exactly(stream->get(), answer.body_bytes);
    if (!body)
      return tl::unexpected{body.error()};
    if (answer.blamed_rank != wire::answer::nobody)
      return failure(errc::start_failed, joining, *body, answer.blamed_rank);
    number_ = answer.number;
    return split_cards(*body, size_);
  }

  /// Sends `card`, and returns the stream on which the answer will come.
  result<unique_fd> post(wire::purpose what, const std::string& card) const {
    if (card.size() > wire::max_card_bytes)
      return failure(errc::invalid_argument, joining,
                     fmt::format("this rank's addresses take {} bytes, and the limit is {}",
                                 card.size(), wire::max_card_bytes));
    int ends[2];
    if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      return os_failure("open a socket to the launcher");
    unique_fd ours{ends[0]};
    const unique_fd theirs{ends[1]};
    if (auto sent =
            send_to_launcher(socket_, wire::encode(wire::request{what, step_}) + card, theirs);
        !sent)
      return tl::unexpected{sent.error()};
    return ours;
  }

  int socket_; ///< Borrowed: later nodes need it too.
  int rank_;
  int size_;
  std::chrono::nanoseconds timeout_;
  std::string secret_;
  bool restarted_;
  std::uint32_t step_ = 0;
  std::uint64_t number_ = 0;
};

bool has_option(int fd, int name, int expected) {
  int value = 0;
  socklen_t length = sizeof value;
  return ::getsockopt(fd, SOL_SOCKET, name, &value, &length) == 0 && value == expected;
}

/// Changes nothing, since the number may by now stand for a file or a socket of the program's.
result<wire::greeting> peek_at_greeting(int fd) {
  char buffer[sizeof(wire::greeting)];
  ssize_t got = 0;
  if (has_option(fd, SO_DOMAIN, AF_UNIX) && has_option(fd, SO_TYPE, SOCK_SEQPACKET))
    got = std::max<ssize_t>(0, ::recv(fd, buffer, sizeof buffer, MSG_PEEK | MSG_DONTWAIT));
  std::string_view bytes{buffer, static_cast<std::size_t>(got)};

  constexpr wire::preamble ours;
  auto front = bytes;
  const auto theirs = wire::take<wire::preamble>(front);
  if (!theirs || theirs->magic != ours.magic)
    return failure(errc::start_failed, joining,
                   fmt::format("descriptor {} (TUTTI_LAUNCHER_FD) is not a socket of `tutti run`; "
                               "a program in between may have closed it",
                               fd));
  const auto hello = wire::take<wire::greeting>(bytes);
  if (theirs->version != ours.version || !hello)
    return failure(errc::incompatible, joining,
                   fmt::format("`tutti run` speaks version {} of the start-up protocol, and this "
                               "program version {}",
                               theirs->version, ours.version));
  return *hello;
}

} // namespace

std::uint64_t launcher_protocol::random_number() {
  const auto bytes = random_bytes(sizeof(std::uint64_t));
  std::string_view rest = bytes;
  return take<std::uint64_t>(rest).value_or(0);
}

bool leads_to_tutti_run(int fd) {
  return peek_at_greeting(fd).has_value();
}

void note_own_launcher(int fd) {
  own_launcher = fd;
  launched_process = ::getpid();
  close_in_forks(fd);
}

void note_expulsion() {
  must_rejoin = true;
}

bool abort_through_launcher(int status) {
  if (launched_process != ::getpid() || !leads_to_tutti_run(own_launcher))
    return abort_through_foreign_launcher(status);
  const auto packet =
      wire::encode(wire::request{wire::purpose::abort}) + wire::encode(wire::exit_status{status});
  return becomes_ready(own_launcher, POLLOUT, answer_timeout) &&
         ::send(own_launcher, packet.data(), packet.size(), MSG_NOSIGNAL | MSG_DONTWAIT) > 0;
}

result<std::unique_ptr<bootstrap>> make_bootstrap(const config& values) {
  if (values.rank == config::any_rank)
    return failure(errc::invalid_setting, joining,
                   "the rank is any (TUTTI_RANK), but there is no address (TUTTI_ADDRESS)");
  if (values.rank < 0 || values.rank >= values.size)
    return failure(errc::invalid_setting, joining,
                   fmt::format("there is no rank {} (TUTTI_RANK) in a job of size {} (TUTTI_SIZE)",
                               values.rank, values.size));
  if (values.launcher_fd < 0)
    if (auto foreign = foreign_bootstrap(values); !foreign || *foreign)
      return foreign;
  if (values.size == 1)
    return std::make_unique<job_of_one>();
  if (values.launcher_fd < 0)
    return failure(errc::start_failed, joining,
                   fmt::format("the size is {0} (TUTTI_SIZE), but there is no launcher; start the "
                               "program with `tutti run -n {0}`, or set address and secret",
                               values.size));

  const auto hello = peek_at_greeting(values.launcher_fd);
  if (!hello)
    return tl::unexpected{hello.error()};
  if (hello->rank != values.rank || hello->size != values.size)
    return failure(errc::invalid_setting, joining,
                   fmt::format("the settings say rank {} of {}, but `tutti run` started this "
                               "process as rank {} of {}",
                               values.rank, values.size, hello->rank, hello->size));
  note_own_launcher(values.launcher_fd);
  return std::make_unique<launcher_client>(values, *hello);
}

} // namespace tutti::detail
