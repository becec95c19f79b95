#pragma once

#include "operation.hpp"

namespace tutti::detail {

/// Why a communicator's collectives have ended for good.
struct breakdown {
  fault why;
  rank culprit;
};

/// Spreads a breakdown to the other ranks, and listens for theirs. Each rank tells those at a
/// power-of-two distance, once, so the news gets round dead ranks in a logarithmic number of hops.
class abandonment {
public:
  abandonment(node_core& node, context_id context) : node_(node), context_(context) {}

  /// Posts the receive for a notice, unless that has been done. `listener` hears when it ends.
  void listen(observer& listener) {
    if (!std::exchange(listening_, true))
      post_receive(listener);
  }

  /// What that receive brought. Nothing if it has only been cancelled.
  std::optional<breakdown> read(const operation& ended) const;

  /// `partners` are told too, so that they hear the cause before they find us gone.
  void spread(const breakdown& news, std::vector<rank> partners);

private:
  struct notice {
    std::int32_t culprit;
    errc code;
    std::array<char, 507> cause;
  };

  void post_receive(observer& listener);

  node_core& node_;
  context_id context_;
  bool listening_ = false;
  notice incoming_{};
  notice outgoing_{};
};

} // namespace tutti::detail
