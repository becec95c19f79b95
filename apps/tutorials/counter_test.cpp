// The tests of docs/tutorials/multi-node-test.md: three nodes in one process, in virtual time.

#include "counter.hpp"

#include <tutti/testing.hpp>

using namespace std::chrono_literals;

struct counter_test : tutti::testing::fixture {
  void SetUp() override {
    ASSERT_TRUE(job.node(2).publish("counter", job.system(2).spawn(counter)));
    remote = job.node(0).lookup(2, "counter").wait().value();
  }

  tutti::testing::cluster& job = start(3);
  caf::actor remote; // rank 0's handle to the counter on rank 2
};

TEST_F(counter_test, a_short_partition_loses_nothing) {
  job.partition({2});
  caf::anon_send(remote, caf::add_atom_v, 5);
  job.run_for(3s);
  job.heal();
  EXPECT_EQ(job.ask<int>(0, remote, caf::get_atom_v).value(), 5);
}

TEST_F(counter_test, a_long_partition_removes_the_minority) {
  job.partition({2});
  ASSERT_TRUE(job.run_until([&] { return job.node(0).members().size() == 2; }));
  EXPECT_EQ(job.ask<int>(0, remote, caf::get_atom_v).error(), caf::sec::request_receiver_down);
}
