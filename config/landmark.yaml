/**:
  ros__parameters:
    # A table of name, x, y, z and optionally radius, as `hyperfit register --write-map` writes it.
    # map_file: ~/spheres.csv

    # In metres, for the spheres that have no radius in the map.
    # radius: 0.15

    map_frame: map
    # The frame whose pose is published. Unset, it is the cloud's own.
    # base_frame: base_link

    # Broadcast map -> odom, or whichever frame is the root above the base.
    # Leave it off if robot_localization or AMCL does that.
    publish_tf: false

    # auto matches the publisher; or reliable, or best_effort.
    reliability: auto
