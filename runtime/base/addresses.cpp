#include "runtime/base/addresses.hpp"

#include "runtime/base/signals_blocked.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <mutex>
#include <thread>

#include <arpa/inet.h>
#include <netdb.h>

namespace tutti::detail {

namespace {

constexpr auto between_look_ups = std::chrono::milliseconds{500};

void resolve_into(resolver::resolution& found, const std::string& address) {
  const auto where = host_and_port::parse(address);
  if (!where)
    return;
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* all = nullptr;
  if (const int code = ::getaddrinfo(where->host.c_str(), nullptr, &hints, &all); code != 0)
    return found.failures.push_back(fmt::format("{}: {}", address, ::gai_strerror(code)));
  for (const addrinfo* each = all; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> text{};
    if (::getnameinfo(each->ai_addr, each->ai_addrlen, text.data(), text.size(), nullptr, 0,
                      NI_NUMERICHOST) != 0)
      continue;
    auto route = host_and_port{text.data(), where->port}.text();
    if (std::ranges::find(found.routes, route) == found.routes.end())
      found.routes.push_back(std::move(route));
  }
  ::freeaddrinfo(all);
}

} // namespace

std::optional<host_and_port> host_and_port::parse(std::string_view text) {
  const auto colon = text.rfind(':');
  if (colon == text.npos)
    return std::nullopt;
  auto host = text.substr(0, colon);
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  if (bracketed)
    host = host.substr(1, host.size() - 2);
  const auto is_illegal = [&](char each) {
    return each <= ' ' || each > '~' || std::string_view{"[]/,@"}.find(each) != text.npos ||
           (each == ':' && !bracketed);
  };
  host_and_port found{std::string{host}};
  const char* const end = text.data() + text.size();
  const auto [stop, why] = std::from_chars(text.data() + colon + 1, end, found.port);
  if (host.empty() || host.size() > 253 || std::ranges::any_of(host, is_illegal) ||
      why != std::errc{} || stop != end)
    return std::nullopt;
  return found;
}

std::optional<host_and_port> host_and_port::parse_with_any_port(std::string_view text) {
  if (const host_and_port bare{std::string{text}}; bare.numeric())
    return bare;
  const auto whole = parse(text);
  return whole ? whole : parse(std::string{text} + ":0");
}

std::string host_and_port::text() const {
  return host.find(':') != host.npos ? fmt::format("[{}]:{}", host, port)
                                     : fmt::format("{}:{}", host, port);
}

bool host_and_port::numeric() const {
  in6_addr ignored{};
  return ::inet_pton(AF_INET, host.c_str(), &ignored) == 1 ||
         ::inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
}

bool host_and_port::loopback() const {
  return host == "localhost" || host == "::1" || (numeric() && host.starts_with("127."));
}

struct resolver::shared {
  void look_up() {
    resolution fresh;
    for (const std::string& each : addresses)
      resolve_into(fresh, each);
    const std::lock_guard lock{mutex};
    found = std::move(fresh);
    busy = false;
  }

  std::vector<std::string> addresses;
  std::atomic<bool> busy = false;
  std::mutex mutex;
  resolution found;
};

resolver::resolver(std::vector<std::string> addresses) : shared_(std::make_shared<shared>()) {
  for (const std::string& each : addresses)
    if (const auto where = host_and_port::parse(each))
      has_names_ |= !where->numeric();
  shared_->addresses = std::move(addresses);
  if (!has_names_)
    shared_->found.routes = shared_->addresses;
}

bool resolver::due() {
  const auto now = std::chrono::steady_clock::now();
  if (!has_names_ || now < next_ || shared_->busy.exchange(true))
    return false;
  next_ = now + between_look_ups;
  return true;
}

void resolver::look_up() {
  if (due())
    shared_->look_up();
}

void resolver::look_up_in_background() {
  if (!due())
    return;
  const signals_blocked guard;
  try {
    // Detached, since nothing can interrupt a look-up.
    std::thread{[state = shared_] { state->look_up(); }}.detach();
  } catch (const std::system_error&) {
    shared_->busy = false;
  }
}

resolver::resolution resolver::latest() const {
  const std::lock_guard lock{shared_->mutex};
  return shared_->found;
}

} // namespace tutti::detail
