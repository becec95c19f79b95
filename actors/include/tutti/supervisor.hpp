#pragma once

#include <tutti/remote.hpp>

namespace tutti {

namespace detail {
class supervision;
} // namespace detail

/// When a supervisor restarts a child, and when it gives up.
struct supervisor_options {
  /// The supervisor ends if one child fails more often than this...
  int max_restarts = 5;
  /// ...within this time.
  std::chrono::nanoseconds within = std::chrono::minutes{1};
  /// The pause before a restart. It doubles with each failure within that time.
  std::chrono::nanoseconds first_pause = std::chrono::milliseconds{10};
  /// It doubles up to this.
  std::chrono::nanoseconds longest_pause = std::chrono::seconds{10};
  /// How many messages may wait for a child that is being restarted. Further ones fail.
  std::size_t max_waiting = 65'536;
};

/// An actor that restarts its children when they fail. A child that exits normally or with
/// `user_shutdown` stays ended. The supervisor lives until it is stopped, gives up, or its node
/// stops, and its children end with it. This class is a handle, and any thread or actor may use it.
class supervisor {
public:
  /// Spawns a supervisor. It fails if an option is out of range.
  static result<supervisor> start(const node& member, const supervisor_options& options = {});

  /// Adds a child that `make(system)` spawns, and returns a handle that follows its restarts.
  template <class Make>
  auto supervise(Make make) const {
    using handle = std::invoke_result_t<Make&, caf::actor_system&>;
    return caf::actor_cast<handle>(
        add_local([make = std::move(make)](caf::actor_system& host) mutable {
          return caf::actor_cast<caf::strong_actor_ptr>(make(host));
        }));
  }

  /// The same for a child that is spawned as by `node::spawn`. It is restarted on that rank while a
  /// member has it, and else on another member that knows the type.
  template <class Handle = caf::actor>
  request<Handle> supervise(rank home, std::string type, caf::message args) const {
    return request<Handle>{add_remote(home, std::move(type), std::move(args),
                                      detail::actor_slot::make<Handle>(actor().home_system()))};
  }

  /// The supervisor itself. When it gives up, it exits with the reason of the child's last failure.
  /// So link to it, monitor it, or make it the child of another supervisor.
  caf::actor actor() const;

  /// Ends the supervisor and its children with `user_shutdown`.
  void stop() const;

private:
  explicit supervisor(std::shared_ptr<detail::supervision> shared) : shared_(std::move(shared)) {}

  caf::strong_actor_ptr
  add_local(std::function<caf::strong_actor_ptr(caf::actor_system&)> make) const;
  detail::request_base add_remote(rank home, std::string type, caf::message args,
                                  detail::actor_slot into) const;

  std::shared_ptr<detail::supervision> shared_;
};

} // namespace tutti
