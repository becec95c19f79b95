#pragma once

#include <tutti/detail/caf_version.hpp>

#include <caf/actor_system.hpp>
#include <caf/resumable.hpp>
#if TUTTI_CAF_1
#include <caf/scheduler.hpp>
#else
#include <caf/execution_unit.hpp>
#endif

namespace tutti::detail {

/// Takes the place of CAF's scheduler for an actor that runs on a poller.
class executor : public caf_context {
protected:
  /// Takes over a reference to `actor`, which has work.
  virtual void run_later(caf::resumable* actor) = 0;

#if TUTTI_CAF_1
  explicit executor(caf::actor_system& system) : default_context_(system.scheduler()) {}

  static void release(caf::resumable* actor) { actor->deref_resumable(); }
  void pass_to_scheduler(caf::resumable* actor) { default_context_.schedule(actor); }

private:
  void schedule(caf::resumable* actor) final { run_later(actor); }
  void delay(caf::resumable* actor) final { run_later(actor); }
  void start() final {}
  void stop() final {}
#else
  explicit executor(caf::actor_system& system)
      : caf_context(&system), default_context_(*system.dummy_execution_unit()) {}

  static void release(caf::resumable* actor) { actor->intrusive_ptr_release_impl(); }
  void pass_to_scheduler(caf::resumable* actor) { default_context_.exec_later(actor); }

private:
  void exec_later(caf::resumable* actor) final { run_later(actor); }
#endif

protected:
  /// Lets `actor` handle a few messages, and returns whether it has more. It gets the system's own
  /// context, or every actor that it sends to would be scheduled on this executor too.
  bool run_batch(caf::resumable* actor) {
    constexpr std::size_t messages_per_batch = 16;
    return actor->resume(&default_context_, messages_per_batch) == caf::resumable::resume_later;
  }

private:
  caf_context& default_context_;
};

} // namespace tutti::detail
