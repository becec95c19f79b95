// The choice among libfabric's offers, for providers that no test can run on.

#include <gmock/gmock.h>

#ifdef TUTTI_HAS_OFI
#include "transports/plugins/ofi/offers.hpp"

#include <list>

namespace tutti::test {
namespace {

struct offers : testing::Test {
  struct offer {
    std::array<std::string, 3> names;
    fi_fabric_attr fabric{.name = names[1].data(), .prov_name = names[0].data()};
    fi_domain_attr domain{.name = names[2].data()};
    fi_info info{.domain_attr = &domain, .fabric_attr = &fabric};
  };

  void add(const std::string& provider, const std::string& fabric, const std::string& domain) {
    offer* const last = all.empty() ? nullptr : all.back().get();
    all.emplace_back(new offer{{provider, fabric, domain}});
    if (last != nullptr)
      last->info.next = &all.back()->info;
  }

  std::string chosen(const plugin::port_options& wanted) {
    const auto found = plugin::ofi::choose(&all.front()->info, wanted);
    std::string text = found ? "" : found.error();
    for (const fi_info* each : found.value_or(std::vector<fi_info*>{}))
      text += std::string{each->fabric_attr->name} + "/" + each->domain_attr->name + " ";
    return text;
  }

  std::list<std::unique_ptr<offer>> all;
};

TEST_F(offers, of_efa_are_those_that_send_enough_in_the_order_of_its_devices) {
  for (const char* fabric : {"efa-direct", "efa"})
    for (const char* domain : {"rdmap0-rdm", "rdmap1-rdm"})
      add("efa", fabric, domain);
  EXPECT_EQ(chosen({.present = {"rdmap1:1", "rdmap0:1"}, .hardware_only = true, .most_ports = 8}),
            "efa/rdmap1-rdm efa/rdmap0-rdm ");
  EXPECT_EQ(chosen({.adapters = {"rdmap1:1"}, .most_ports = 8}), "efa/rdmap1-rdm ");
}

TEST_F(offers, that_listen_on_sockets_are_taken_only_when_asked_for) {
  add("psm3", "IP", "eth0");
  add("tcp;ofi_rxm", "IP", "eth0");
  EXPECT_THAT(chosen({.present = {"mlx5_0:1"}, .hardware_only = true}),
              testing::HasSubstr("no provider"));
  EXPECT_EQ(chosen({.present = {"mlx5_0:1"}}), "IP/eth0 ");
}

TEST_F(offers, that_fail_on_slingshot_name_a_missing_vni) {
  EXPECT_THAT(plugin::ofi::with_advice("no", {.present = {"cxi0"}}, false),
              testing::HasSubstr("SLINGSHOT_VNIS"));
  EXPECT_EQ(plugin::ofi::with_advice("no", {.present = {"cxi0"}}, true), "no");
}

} // namespace
} // namespace tutti::test
#else
TEST(offers, of_libfabric) {
  GTEST_SKIP() << "libfabric's headers were not found";
}
#endif
