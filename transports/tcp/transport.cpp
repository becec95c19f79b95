#include "transports/directory/member_record.hpp"
#include "transports/sockets/address.hpp"
#include "transports/sockets/listener.hpp"
#include "transports/sockets/tcp_socket.hpp"
#include "transports/tcp/connection.hpp"
#include "transports/tcp/factory.hpp"

#include <algorithm>

namespace tutti::detail::tcp {

namespace {

// Up to this many sockets are read in each poll without asking epoll first, which saves a call.
constexpr std::size_t read_blindly = 2;

// This many polls after the last traffic the sockets stop costing a system call in every step,
// which would slow down shared memory.
constexpr std::uint64_t polls_while_warm = 4096;

// The suffix of routes that may be dialed without TLS. Only the peer's record can tell that it is
// on this host: an address that a user gave may be a tunnel's, however local it looks.
constexpr std::string_view within_host = " (this host)";

std::optional<std::uint64_t> plain_host_for(tls_mode mode) {
  if (mode != tls_mode::between_hosts)
    return std::nullopt;
  return static_cast<std::uint64_t>(host_id_of(kernel_identity() + network_identity()));
}

class transport final : public detail::transport {
public:
  transport(poller& owner, listening port, std::unique_ptr<tls_context> tls, tls_mode mode)
      : common_{owner, *this, std::move(tls), plain_host_for(mode)},
        address_(std::move(port.address)) {
    if (port.socket)
      listener_.emplace(owner, std::move(port.socket), [this](unique_fd caller) {
        accepted(std::make_unique<connection>(common_, std::move(caller), role::acceptor));
      });
    owner.add(*this);
  }

  ~transport() override { common_.owner.remove(*this); }

  std::string_view name() const override { return "tcp"; }
  duration latency() const override { return std::chrono::microseconds{10}; }
  bool may_reset() const override { return true; }
  std::string address() const override { return address_; }

  std::vector<std::string> routes(std::string_view address, bool same_host) const override {
    auto found = routes_to(address, same_host, own_);
    if (same_host && common_.plain_host && !found.empty() && is_own(found.front(), own_))
      found.front() += within_host;
    return found;
  }

  std::vector<link_route> links(std::string_view address) const override {
    if (!has_several_links(address_) || !has_several_links(address))
      return {};
    return links_to(address);
  }

  result<std::unique_ptr<channel>> dial(const std::string& route) override {
    const bool plain = route.ends_with(within_host);
    auto socket = connect_to(route.substr(0, route.size() - (plain ? within_host.size() : 0)));
    if (!socket)
      return tl::unexpected{socket.error()};
    return std::make_unique<connection>(common_, std::move(*socket), role::dialer, plain);
  }

  void suspend() override {
    if (listener_)
      listener_->suspend();
  }

  result<void> resume() override { return listener_ ? listener_->resume() : result<void>{}; }

  bool poll() override {
    wants_polling = !common_.all.empty() || !common_.busy.empty();
    if (++common_.polls - common_.last_traffic < polls_while_warm) {
      if (common_.all.size() > read_blindly ||
          std::ranges::any_of(common_.all, &connection::stalled))
        common_.owner.check_events_soon();
      else
        std::ranges::for_each(common_.all, &connection::expect_input);
    }
    bool worked = false;
    // By index, as a handshake that ends in here may dial.
    for (std::size_t i = 0; i < common_.busy.size(); ++i) // NOLINT(modernize-loop-convert)
      worked |= common_.busy[i]->poll();
    if (common_.last_write != common_.polls)
      common_.last_wait = common_.polls;
    drop_idle();
    return worked;
  }

  bool arm() override {
    drop_idle();
    return common_.busy.empty();
  }

private:
  void drop_idle() {
    std::erase_if(common_.busy, [](connection* each) { return each->leave_if_idle(); });
  }

  transport_state common_;
  std::string address_;
  interface_list own_ = list_interfaces();
  std::optional<listener> listener_;
};

} // namespace

result<std::unique_ptr<detail::transport>> open(poller& owner, const config& values, reach extent,
                                                std::string_view secret) {
  auto tls = values.tls != tls_mode::off ? std::make_unique<tls_context>(secret) : nullptr;
  if (values.tls == tls_mode::on || (tls && extent == reach::other_hosts))
    if (const auto ready = tls->prepare(); !ready)
      return tl::unexpected{ready.error()};
  auto port = listen_for(extent, values);
  if (!port)
    return tl::unexpected{port.error()};
  return std::make_unique<transport>(owner, std::move(*port), std::move(tls), values.tls);
}

result<std::unique_ptr<detail::transport>> open_to_dial(poller& owner, std::string_view secret) {
  auto tls = std::make_unique<tls_context>(secret);
  if (const auto ready = tls->prepare(); !ready)
    return tl::unexpected{ready.error()};
  return std::make_unique<transport>(owner, listening{}, std::move(tls), tls_mode::on);
}

std::string describe(const config& values) {
  return std::string{"ranks on any host, over IPv4 and IPv6"} +
         (values.tls == tls_mode::on    ? ", with TLS 1.3"
          : values.tls == tls_mode::off ? ", without TLS"
                                        : ", with TLS 1.3 between hosts");
}

} // namespace tutti::detail::tcp
