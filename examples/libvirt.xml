<!-- SPDX-License-Identifier: GPL-2.0-or-later -->
<domain type="qemu" xmlns:qemu="http://libvirt.org/schemas/domain/qemu/1.0">
  <name>rdma0</name>
  <memory unit="MiB">1024</memory>
  <!-- With room for a second CPU, TCG makes the guest's atomics real ones. -->
  <vcpu current="1">2</vcpu>
  <os>
    <type arch="x86_64" machine="q35">hvm</type>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <emulator>/usr/bin/qroce-qemu</emulator>
    <disk type="file">
      <driver name="qemu" type="raw"/>
      <source file="/home/me/rdma0.img"/>
      <target dev="vda" bus="virtio"/>
    </disk>
    <serial type="pty"/>
  </devices>
  <!-- libvirt does not see this device, so it gets a slot that libvirt leaves alone. -->
  <qemu:commandline>
    <qemu:arg value="-device"/>
    <qemu:arg value='{"driver":"qroce","fabric":"/home/me/fabric","bus":"pcie.0","addr":"0x10"}'/>
  </qemu:commandline>
</domain>
