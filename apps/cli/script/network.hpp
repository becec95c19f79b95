#pragma once

#include "apps/cli/script/delay_line.hpp"
#include "apps/cli/script/firewall.hpp"

namespace tutti::cli::script {

/// The hosts of a scenario: a network namespace each, on a bridge with no way out. The bridge is in
/// the caller's namespace, which must be a new one. Each method throws an `obstacle` if the
/// machine cannot do it.
class network {
  struct place;

public:
  /// Puts the calling thread on a host, so that a process that it starts is there.
  class visit {
  public:
    visit(const network& net, int host) : visit(net, net.hosts_[host], name_of(host)) {}
    visit(const visit&) = delete;
    visit& operator=(const visit&) = delete;
    ~visit();

  private:
    friend network;
    visit(const network& net, const place& there, const std::string& name);

    const network& net_;
  };

  /// If `named`, the caller has a UTS namespace of its own, and each host gets one too.
  network(const scenario& plan, const spawner& tools, bool named);

  static std::string name_of(int host);

  /// What /etc/hosts says there.
  static std::string hosts_file(int hosts);

  /// Each replaces the last of its kind.
  void apply(const partition& split) { firewall_.apply(split); }
  void apply(const flapping& link) { firewall_.apply(link); }
  void apply(const packet_loss& loss) { firewall_.apply(loss); }
  void apply(const packet_delay& delay);

  void apply(const connection_reset& reset) const;
  void apply(heal all);

  /// When `keep_time` has something to do.
  time_point next_change() const { return firewall_.next_change(); }
  void keep_time() { firewall_.keep_time(); }

private:
  struct place {
    static place current(bool named);
    bool enter() const;

    detail::unique_fd net;
    detail::unique_fd names;
  };

  void wire_up(bool single_packets) const;
  void wire_up_delay_line() const;
  void run_ip(const std::string& lines) const;

  const spawner& tools_;
  place bridge_;
  std::vector<place> hosts_;
  /// Where the links of the delay line are. Only a scenario that delays packets has one.
  std::optional<place> detour_;
  std::unique_ptr<delay_line> delay_line_;
  firewall firewall_;
};

} // namespace tutti::cli::script
