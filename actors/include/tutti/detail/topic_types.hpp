#pragma once

// Lets a `topic_notice` be a CAF message.

#include <tutti/detail/caf_version.hpp>

#include <caf/fwd.hpp>
#include <caf/type_id.hpp>
#if !TUTTI_CAF_1
#include <caf/meta/type_name.hpp>
#endif

#include <string>

namespace tutti {

/// Tells a subscriber of a gap in a topic's messages. It comes where they are missing.
struct topic_notice {
  /// The topic's name.
  std::string topic;
  /// How many messages were dropped because the subscriber was slow. It is 0 if the number is not
  /// known, as after a client has connected anew.
  std::uint64_t dropped = 0;
  /// Whether the subscription has ended.
  bool removed = false;

  /// Compares all fields.
  friend bool operator==(const topic_notice&, const topic_notice&) = default;
};

/// Lets CAF save and load a `topic_notice`.
template <class Inspector>
auto inspect(Inspector& f, topic_notice& notice) {
#if TUTTI_CAF_1
  return f.object(notice).fields(f.field("topic", notice.topic), f.field("dropped", notice.dropped),
                                 f.field("removed", notice.removed));
#else
  return f(caf::meta::type_name("topic_notice"), notice.topic, notice.dropped, notice.removed);
#endif
}

} // namespace tutti

// The ID before that of `window_key`.
CAF_BEGIN_TYPE_ID_BLOCK(tutti_topics, caf::first_custom_type_id - 5)
CAF_ADD_TYPE_ID(tutti_topics, (tutti::topic_notice))
CAF_END_TYPE_ID_BLOCK(tutti_topics)
