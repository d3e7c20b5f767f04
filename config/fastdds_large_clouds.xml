<?xml version="1.0" encoding="UTF-8"?>
<!--
  Lets whole point clouds pass through Fast DDS, whose default shared-memory segment of 512 kB is
  smaller than most. It takes effect on the side that publishes, so start the LIDAR's driver with
    export FASTRTPS_DEFAULT_PROFILES_FILE=/path/to/this/file
  The segment takes half of Docker's default /dev/shm. The driver then talks to this machine alone.
  To reach others, remove the interfaceWhiteList; on Humble that also overrides ROS_LOCALHOST_ONLY.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_shared_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
      <maxMessageSize>16777216</maxMessageSize>
      <port_queue_capacity>4096</port_queue_capacity>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>udp</transport_id>
      <type>UDPv4</type>
      <interfaceWhiteList>
        <address>127.0.0.1</address>
      </interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_shared_memory</transport_id>
        <transport_id>udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
