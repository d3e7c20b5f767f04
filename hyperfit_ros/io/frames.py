"""A tree of frames without ROS, as a bag's TF or a URDF gives it."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.bags import Bag
from hyperfit_ros.io.recordings import is_folder_of_files
from hyperfit_ros.io.time_field import seconds
from hyperfit_ros.sensors.poses import homogeneous

_TF_TYPES = ('tf2_msgs/msg/TFMessage', 'tf/msg/tfMessage')
_ROUNDING = 1e-5
"""Seconds by which a time may lie beyond the ends of a frame's samples."""
_AT_REST = 1e-3
"""Metres, and radians, within which a frame has not moved."""


class MissingTransform(InputError):
    """The frames are connected, but not at the time that was asked for."""


@dataclass
class Edge:
    """A child frame's pose in its parent's: one sample if it is static, else one for each time."""

    parent: str
    child: str
    is_static: bool
    values: array = field(default_factory=lambda: array('d'))
    """Time, translation and quaternion of each sample."""

    @classmethod
    def fixed(cls, parent: str, child: str, pose: np.ndarray) -> Edge:
        from scipy.spatial.transform import Rotation

        quaternion = Rotation.from_matrix(pose[:3, :3].copy()).as_quat()
        return cls(parent, child, True, array('d', [0.0, *pose[:3, 3], *quaternion]))

    @cached_property
    def _samples(self) -> np.ndarray:
        samples = np.array(self.values).reshape(-1, 8)
        lengths = np.linalg.norm(samples[:, 4:], axis=1)
        samples = samples[np.isfinite(samples).all(axis=1) & (np.abs(lengths - 1) < 0.01)]
        if not len(samples):
            raise InputError(f"the transform from '{self.parent}' to '{self.child}' is not valid")
        if self.is_static:
            return samples[-1:]
        return samples[np.unique(samples[:, 0], return_index=True)[1]]

    @cached_property
    def _times(self) -> np.ndarray:
        return self._samples[:, 0].copy()

    @cached_property
    def moves(self) -> bool:
        turns = self._samples[:, 4:] @ self._samples[0, 4:]
        angle = 2 * np.arccos(min(np.abs(turns).min() / np.sum(self._samples[0, 4:] ** 2), 1))
        return bool(max(np.ptp(self._samples[:, 1:4], axis=0).max(), angle) > _AT_REST)

    def at(self, time: float | None) -> np.ndarray:
        """Return T_parent_child. With no time, the frame must be at rest."""
        # It takes longer to import than a short bag takes to track, and most runs need no pose.
        from scipy.spatial.transform import Rotation

        samples, times = self._samples, self._times
        if time is None and self.moves:
            raise InputError(f"'{self.child}' moves against '{self.parent}' during the recording")
        if time is None or self.is_static:
            return homogeneous(Rotation.from_quat(samples[0, 4:]).as_matrix(), samples[0, 1:4])
        if not times[0] - _ROUNDING <= time <= times[-1] + _ROUNDING:
            raise MissingTransform(
                f"TF has '{self.child}' in '{self.parent}' from {times[0]:.3f} to "
                f'{times[-1]:.3f} s, and not at {time:.3f} s'
            )
        last = min(max(int(np.searchsorted(times, time)), 1), len(times) - 1)
        before, after = samples[max(last - 1, 0)], samples[last]
        share = (time - before[0]) / (after[0] - before[0]) if len(times) > 1 else 0.0
        start = Rotation.from_quat(before[4:])
        turn = (start.inv() * Rotation.from_quat(after[4:])).as_rotvec()
        place = before[1:4] + share * (after[1:4] - before[1:4])
        return homogeneous((start * Rotation.from_rotvec(share * turn)).as_matrix(), place)


class FrameTree:
    """Frame ids may start with a slash, as in ROS 1."""

    def __init__(self) -> None:
        self.edges: dict[str, Edge] = {}
        """By their children."""
        self._second_parents: dict[str, str] = {}

    def add(self, parent: str, child: str, time: float | None, pose: tuple[float, ...]) -> None:
        """Add a translation and a quaternion, with no time if they are static."""
        parent, child = parent.lstrip('/'), child.lstrip('/')
        edge = self.edges.get(child) or self.edges.setdefault(
            child, Edge(parent, child, time is None)
        )
        if edge.parent == parent:
            edge.values.extend((time or 0.0, *pose))
        else:
            self._second_parents[child] = parent

    def add_message(self, message: Any, is_static: bool) -> None:
        """Add a TFMessage from rclpy or from a bag."""
        for each in message.transforms:
            at, turn = each.transform.translation, each.transform.rotation
            time = None if is_static else seconds(each.header.stamp)
            pose = at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w
            self.add(each.header.frame_id, each.child_frame_id, time, pose)

    def put(self, edge: Edge) -> None:
        """Give a frame this parent and pose, whatever it had."""
        self.edges[edge.child] = edge
        self._second_parents.pop(edge.child, None)

    @property
    def frames(self) -> set[str]:
        return {*self.edges, *(edge.parent for edge in self.edges.values())}

    def ancestry(self, frame: str) -> list[Edge]:
        """Return the edges from a frame up to its root."""
        frame, edges = frame.lstrip('/'), []
        while frame in self.edges:
            edges.append(self.edges[frame])
            if frame in self._second_parents:
                raise InputError(
                    f"the frame tree is broken: '{frame}' has two parents, "
                    f"'{edges[-1].parent}' and '{self._second_parents[frame]}'"
                )
            if len(edges) > len(self.edges):
                raise InputError(f"the frame tree is broken: '{frame}' is its own ancestor")
            frame = edges[-1].parent
        return edges

    def branches(self, first: str, second: str) -> tuple[list[Edge], list[Edge]]:
        """Return the edges from each frame up to the nearest ancestor of both."""
        first, second, known = first.lstrip('/'), second.lstrip('/'), self.frames
        for frame in (first, second) if first != second else ():
            if frame not in known:
                listed = ', '.join(sorted(known)) or 'no frames at all'
                raise InputError(f"there is no frame '{frame}'; the tree has {listed}")
        one, other = self.ancestry(first), self.ancestry(second)
        roots = one[-1].parent if one else first, other[-1].parent if other else second
        if roots[0] != roots[1]:
            raise InputError(
                f"nothing connects '{first}' to '{second}': "
                f"their trees end at '{roots[0]}' and '{roots[1]}'"
            )
        while one and other and one[-1] is other[-1]:
            one, other = one[:-1], other[:-1]
        return one, other

    def path(self, target: str, source: str) -> np.ndarray | Callable[[float], np.ndarray]:
        """Return T_target_source if it is static, or else as a function of time."""
        is_static = all(edge.is_static for edges in self.branches(target, source) for edge in edges)
        return self.pose(target, source) if is_static else partial(self.pose, target, source)

    def moved_in(self, frame: str) -> str | None:
        """Return the root of a frame's tree, if the frame moves against it."""
        with suppress(InputError):  # a broken tree matters only to those who use it
            edges = self.ancestry(frame)
            return edges[-1].parent if any(edge.moves for edge in edges) else None
        return None

    def pose(self, target: str, source: str, time: float | None = None) -> np.ndarray:
        """Return T_target_source. With no time, nothing between them may move."""
        ends = []
        for branch in self.branches(target, source):
            ends.append(np.eye(4))
            for edge in branch:
                ends[-1] = edge.at(time) @ ends[-1]
        return np.linalg.inv(ends[0]) @ ends[1]


def read_frames(path: Path) -> FrameTree:
    """Return a bag's TF. It is empty for a bag without, and for a folder of files."""
    tree = FrameTree()
    if is_folder_of_files(path):
        return tree
    with Bag(path) as bag:
        topics = [name for name, kind in bag.topics.items() if kind in _TF_TYPES]
        for topic, message in bag.messages(topics) if topics else ():
            tree.add_message(message, is_static=topic.endswith('tf_static'))
    return tree
