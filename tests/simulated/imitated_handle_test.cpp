// Plain data that looks like an actor's handle on the wire must be treated as plain data.

#include <tutti/testing.hpp>

#include <caf/actor_registry.hpp>
#include <caf/all.hpp>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;
using serialised = caf::binary_serializer::container_type;

/// Rank 0 has `subject`, of which rank 1 knows nothing, and sends to `receiver` on rank 1.
struct an_imitated_handle : testing::fixture {
  an_imitated_handle() {
    const auto receive = [received = received](caf::event_based_actor*) -> caf::behavior {
      return {[=](const std::string&) { ++*received; }, [=](const serialised&) { ++*received; },
              [=](caf::actor_id, const caf::node_id&) { ++*received; },
              [](const caf::actor& real) { caf::anon_send(real, 1); }};
    };
    EXPECT_TRUE(job.node(1).publish("receiver", job.system(1).spawn(receive)));
    receiver = job.node(0).lookup(1, "receiver").wait().value();
    caf::binary_serializer sink{job.system(0), handle_bytes};
    std::ignore = sink.apply(subject);
    job.run_for(1s);
  }

  void send_imitations() {
    caf::anon_send(receiver, std::string(reinterpret_cast<const char*>(handle_bytes.data()),
                                         handle_bytes.size()));
    caf::anon_send(receiver, handle_bytes);
    caf::anon_send(receiver, subject.id(), subject.node());
    ASSERT_TRUE(job.run_until([&] { return *received == 3; }));
  }

  std::int64_t courier_counter(int rank, const std::string& name) {
    const auto value = std::make_shared<std::int64_t>(-1);
    job.system(rank).spawn(
        [=, courier = job.node(rank).courier_actor()](caf::event_based_actor* self) {
          self->request(courier, caf::infinite, caf::get_atom_v).then([=](caf::settings& all) {
            *value = caf::get<std::int64_t>(all[name]);
          });
        });
    EXPECT_TRUE(job.run_until([&] { return *value >= 0; }));
    return *value;
  }

  std::size_t references() const {
    return caf::actor_cast<caf::actor_control_block*>(subject)->strong_refs;
  }

  testing::cluster& job = start(2);
  std::shared_ptr<int> received = std::make_shared<int>(0);
  caf::actor subject = job.system(0).spawn(
      [received = received]() -> caf::behavior { return {[=](int) { ++*received; }}; });
  caf::actor receiver;
  serialised handle_bytes;
};

TEST_F(an_imitated_handle, changes_no_reference_count) {
  const auto before = references();
  send_imitations();
  EXPECT_EQ(references(), before);
  EXPECT_EQ(courier_counter(0, "exported"), 0);
  EXPECT_EQ(courier_counter(1, "proxies"), 0);

  caf::anon_send(receiver, subject);
  ASSERT_TRUE(job.run_until([&] { return *received == 4; }));
  EXPECT_EQ(courier_counter(0, "exported"), 1) << "a real handle counts";
  EXPECT_EQ(courier_counter(1, "proxies"), 1);
}

TEST_F(an_imitated_handle, does_not_make_its_actor_seem_to_have_exited) {
  // A handle whose actor is not in CAF's registry is that of an actor which has exited.
  job.system(0).registry().erase(subject.id());
  send_imitations();
  caf::anon_send(receiver, subject);
  EXPECT_TRUE(job.run_until([&] { return *received == 4; }, 1s));
}

} // namespace
} // namespace tutti::test
