#pragma once

#include "os.hpp"
#include "scenario.hpp"
#include "spawner.hpp"

namespace tutti::cli::script {

/// The hosts of a scenario: a network namespace each, on a bridge with no way out. The bridge is in
/// the caller's namespace, which must be a new one. `ip` builds it all and `nft` breaks it; each
/// method throws an `obstacle` if they fail.
class network {
public:
  /// Puts the calling thread on a host, so that a process that it starts is there.
  class visit {
  public:
    visit(const network& net, int host);
    visit(const visit&) = delete;
    visit& operator=(const visit&) = delete;
    ~visit();

  private:
    const network& net_;
  };

  /// If `named`, the caller has a UTS namespace of its own, and each host gets one too.
  network(const scenario& plan, const spawner& tools, bool named);

  static std::string name_of(int host);

  /// What /etc/hosts says there.
  static std::string hosts_file(int hosts);

  /// Each replaces the last of its kind.
  void apply(const partition& split);
  void apply(const packet_loss& loss);
  void apply(heal);

private:
  struct place {
    static place current(bool named);
    bool enter() const;

    detail::unique_fd net;
    detail::unique_fd names;
  };

  void wire_up(bool single_packets) const;
  void run_ip(const std::string& lines) const;
  void load_rules() const;

  const spawner& tools_;
  place bridge_;
  std::vector<place> hosts_;
  partition split_;
  packet_loss loss_;
};

} // namespace tutti::cli::script
