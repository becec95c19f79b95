<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0xf" complete_cpuset="0xf" allowed_cpuset="0xf" nodeset="0x3" complete_nodeset="0x3" allowed_nodeset="0x3" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x5" complete_cpuset="0x5" nodeset="0x1" complete_nodeset="0x1" gp_index="2">
      <object type="NUMANode" os_index="0" cpuset="0x5" complete_cpuset="0x5" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="4"/>
      <object type="PU" os_index="2" cpuset="0x4" complete_cpuset="0x4" nodeset="0x1" complete_nodeset="0x1" gp_index="5"/>
      <object type="PCIDev" pci_busid="0000:01:00.0" pci_type="0200 [8086:1521] [0000:0000] 01" gp_index="6">
        <object type="OSDev" name="eno1" osdev_type="2" gp_index="7"/>
      </object>
      <object type="PCIDev" pci_busid="0000:02:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" gp_index="8">
        <object type="OSDev" name="ib0" osdev_type="2" gp_index="9"/>
        <object type="OSDev" name="mlx5_0" osdev_type="3" gp_index="10"/>
      </object>
      <object type="PCIDev" pci_busid="0000:03:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" gp_index="11">
        <object type="OSDev" name="ib1" osdev_type="2" gp_index="12"/>
        <object type="OSDev" name="mlx5_1" osdev_type="3" gp_index="13"/>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0xa" complete_cpuset="0xa" nodeset="0x2" complete_nodeset="0x2" gp_index="14">
      <object type="NUMANode" os_index="1" cpuset="0xa" complete_cpuset="0xa" nodeset="0x2" complete_nodeset="0x2" gp_index="15"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2" gp_index="16"/>
      <object type="PU" os_index="3" cpuset="0x8" complete_cpuset="0x8" nodeset="0x2" complete_nodeset="0x2" gp_index="17"/>
      <object type="PCIDev" pci_busid="0000:81:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" gp_index="18">
        <object type="OSDev" name="ib2" osdev_type="2" gp_index="19"/>
        <object type="OSDev" name="mlx5_2" osdev_type="3" gp_index="20"/>
      </object>
    </object>
  </object>
</topology>
