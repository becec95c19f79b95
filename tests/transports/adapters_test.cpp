// Which adapters a host has, and which plug-in is loaded for them.

#include "runtime/scratch_folder.hpp"
#include "transports/rig.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using testing::ElementsAre;

struct adapters : testing::Test {
  void add(const std::string& device, const std::string& link, const std::string& prefix = "") {
    const auto folder = "sys/class/infiniband/" + device;
    root.write("dev/infiniband/uverbs0", "");
    root.write(folder + "/ports/1/state", "4: ACTIVE\n");
    root.write(folder + "/ports/1/link_layer", link + "\n");
    root.write(folder + "/ports/1/gids/0", "fe80:0000:0000:000" + prefix + ":" + device + "\n");
    root.write(folder + "/device/net/of_" + device + "/mtu", "");
  }

  fabric::hardware survey() const { return fabric::hardware::survey(root.path()); }
  std::string first_for(int rank) const { return survey().in_order_for("", rank).at(0); }

  const scratch_folder root;
};

TEST_F(adapters, count_only_if_they_are_active_and_have_devices) {
  root.write("sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  root.write("sys/class/infiniband/mlx5_1/ports/1/state", "1: DOWN\n");
  EXPECT_TRUE(survey().adapters.empty());
  root.write("dev/infiniband/uverbs0", "");
  EXPECT_THAT(survey().in_order_for("", 0), ElementsAre("mlx5_0:1"));
  EXPECT_EQ(survey().plugin, "ucx");
  for (const auto& [kind, plugin] :
       {std::pair<std::string, std::string>{"cxi", "ofi"}, {"bxi", "portals"}}) {
    root.write("sys/class/" + kind + "/" + kind + "0/uevent", "");
    root.write("dev/" + kind + "0", "");
    EXPECT_EQ(survey().plugin, plugin);
  }
}

TEST_F(adapters, behind_the_interface_come_first_also_on_slingshot) {
  for (const std::string number : {"0", "1"}) {
    root.write("sys/class/cxi/cxi" + number + "/device/net/hsn" + number + "/mtu", "");
    root.write("dev/cxi" + number, "");
  }
  for (const int rank : {0, 1})
    EXPECT_THAT(survey().in_order_for("hsn1", rank), ElementsAre("cxi1", "cxi0"));
}

TEST_F(adapters, of_one_subnet_are_shared_out_however_the_ranks_are_placed) {
  for (const char* each : {"a", "b", "c", "d"})
    add(each, "InfiniBand", "0");
  for (const int stride : {1, 4, 16}) {
    std::set<std::string> taken;
    for (int local = 0; local < 4; ++local)
      taken.insert(first_for(64 + local * stride));
    EXPECT_EQ(taken.size(), 4U) << stride;
  }
}

TEST_F(adapters, that_may_lead_to_different_networks_keep_their_order) {
  add("c", "InfiniBand", "0");
  add("d", "InfiniBand", "1");
  EXPECT_EQ(first_for(1), "c:1");
  add("a", "Ethernet");
  add("b", "Ethernet");
  EXPECT_EQ(first_for(1), "a:1");
}

TEST_F(adapters, that_no_plug_in_can_use_are_named_by_the_transport_that_stands_in) {
  add("a", "InfiniBand");
  root.write("tutti_ucx.so", "spoilt");
  root.write("tutti_ofi.so", "spoilt");
  rig world;
  const auto stands_in = [&](config values) {
    values.plugin_path = root.path();
    values.interface = "lo";
    return open_transports(world.add_poller(), values, reach::other_hosts, "secret", root.path())
        .value()
        .back()
        ->stands_in;
  };
  EXPECT_THAT(stands_in({}), testing::ContainsRegex("the adapter a:1 is not used: .*tutti_ucx.so"));
  EXPECT_EQ(stands_in({.transports = {"tcp"}}), "");
}

TEST(plugins, are_tried_only_for_hardware_or_when_asked_for_and_say_why_not) {
  const scratch_folder folder;
  folder.write("tutti_ucx.so", "spoilt");
  const auto attempt = [&](config values, const fabric::hardware& found) {
    values.plugin_path = folder.path();
    return fabric::open_ports("ucx", values, reach::other_hosts, found);
  };
  const fabric::hardware one{{{"a:1"}}};
  EXPECT_FAILS(attempt({}, {}), errc::invalid_setting, "no active RDMA adapter");
  EXPECT_FAILS(attempt({}, {one.adapters, "ofi"}), errc::invalid_setting, "ofi suits");
  EXPECT_FAILS(attempt({.transports = {"tcp"}}, one), errc::invalid_setting, "not in the");
  EXPECT_FAILS(attempt({.tls = tls_mode::on}, one), errc::unreachable, "cannot encrypt");
  EXPECT_FAILS(attempt({}, one), errc::unreachable, "tutti_ucx.so");
  EXPECT_FAILS(attempt({.transports = {"ucx"}}, {}), errc::start_failed, "tutti_ucx.so");
}

} // namespace
} // namespace tutti::test
