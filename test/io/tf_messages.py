"""TF for the bags of tests."""

from scipy.spatial.transform import Rotation

from test.io.bag_writing import header, type_store


def tf_message(edges, time=0.0, storage='mcap'):
    """Return a TFMessage of (parent, child, 4x4 pose) triples."""
    types, nanoseconds = type_store(storage).types, round(time * 1e9)

    def stamped(parent, child, pose):
        shift = types['geometry_msgs/msg/Vector3'](*pose[:3, 3].tolist())
        turn = types['geometry_msgs/msg/Quaternion'](*Rotation.from_matrix(pose[:3, :3]).as_quat())
        return types['geometry_msgs/msg/TransformStamped'](
            header(storage, *divmod(nanoseconds, 10**9), parent),
            child,
            types['geometry_msgs/msg/Transform'](shift, turn),
        )

    return types['tf2_msgs/msg/TFMessage']([stamped(*edge) for edge in edges])
