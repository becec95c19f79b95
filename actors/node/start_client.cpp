#include "actors/node/start_client.hpp"

#include "actors/clients/client_core.hpp"
#include "actors/node/poller_assembly.hpp"
#include "runtime/base/failure.hpp"
#include "transports/tcp/factory.hpp"

namespace tutti {

namespace detail {

result<std::string> client_secret(const std::string& secret, const std::string& file) {
  if (secret.empty() == file.empty())
    return failure(errc::invalid_setting, "read the clients' secret",
                   "give either secret or secret_file; `openssl rand -hex 32` makes one");
  settings given;
  return given.set(file.empty() ? "secret" : "secret_file", file.empty() ? secret : file)
      .and_then([&] { return given_secret(config::of(given)); })
      .map_error([](const error& why) {
        return error{why.code(), "read the clients' secret", why.message()};
      });
}

result<client> start_client(const std::shared_ptr<node>& alone, const client_options& options,
                            member_finder::setup members) {
  if (options.connect_timeout.count() <= 0 || options.liveness_timeout.count() < 0)
    return failure(errc::invalid_setting, "connect to " + options.address,
                   "connect_timeout must be positive, and liveness_timeout cannot be negative");
  const poller_assembly& parts = *poller_assembly::of(*alone);
  auto [core, admitted] =
      client_core::start(std::make_shared<cluster_context>(parts.own_courier(), parts.members()),
                         options, std::move(members));
  if (const auto outcome = request<void>{std::move(admitted)}.wait(); !outcome)
    return tl::unexpected{outcome.error()};
  return client{alone, std::move(core)};
}

} // namespace detail

result<client> client::connect(caf::actor_system& system, const client_options& options) {
  using namespace detail;
  settings where;
  if (const auto set = where.set("address", options.address); !set)
    return tl::unexpected{set.error()};
  if (config::of(where).address.empty())
    return failure(errc::invalid_setting, "connect a client",
                   "give the address of a member, as HOST:PORT");
  const auto secret = client_secret(options.secret, options.secret_file);
  if (!secret)
    return tl::unexpected{secret.error()};
  auto alone = node::start(system, settings{});
  if (!alone)
    return tl::unexpected{alone.error()};
  const auto names = std::make_shared<resolver>(config::of(where).address);
  names->look_up();
  const auto look = [names] {
    names->look_up_in_background();
    return names->latest();
  };
  return start_client(std::make_shared<node>(std::move(*alone)), options,
                      {[secret](poller& loop) { return tcp::open_to_dial(loop, *secret); }, look,
                       *secret, random_number()});
}

detail::request_base client::find(std::string name, detail::service_kind kind,
                                  detail::actor_slot into, deadline limit) const {
  return core_->find(std::move(name), kind, std::move(into), limit);
}

} // namespace tutti
