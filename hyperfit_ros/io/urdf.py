"""A URDF's joints, and the same file with some of their origins changed and nothing else."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat

import numpy as np
from scipy.spatial.transform import Rotation

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.files import check_readable, replacing
from hyperfit_ros.io.frames import Edge, FrameTree
from hyperfit_ros.sensors.poses import homogeneous

_MAX_BYTES = 16 * 1024**2
_TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*>""")
_ATTRIBUTE = re.compile(r"""([\w:.-]+)(\s*=\s*)("[^"]*"|'[^']*')""")


@dataclass
class UrdfJoint:
    name: str
    is_fixed: bool
    start: int
    """The byte at which its tag starts."""
    parent: str = ''
    child: str = ''
    origin_start: int | None = None
    pose: np.ndarray | None = None
    """None if xacro has to work it out."""


class Urdf:
    """Only joints that stand directly in `<robot>` count, so none in a macro or a plugin."""

    def __init__(self, path: Path) -> None:
        check_readable(path, _MAX_BYTES)
        self.path, self._bytes = path, path.read_bytes()
        self.is_xacro = False
        self._joints: list[UrdfJoint] = []
        self._open: list[str] = []
        self._parser = parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        try:
            parser.Parse(self._bytes, True)
        except expat.ExpatError as error:
            raise InputError(f'{path} is not valid XML: {error}') from None
        if b'\0' in self._bytes:
            raise InputError(f'{path} is UTF-16; save it as UTF-8, as ROS expects')
        self.joints = {joint.child: joint for joint in self._joints}
        """By their children."""
        for joint in self._joints:
            if self.joints[joint.child] is not joint:
                raise InputError(f"{path} gives the link '{joint.child}' two parent joints")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open and tag != 'robot':
            raise InputError(f'{self.path} is not a URDF: it starts with <{tag}>, not <robot>')
        self.is_xacro |= tag.startswith('xacro:')
        at = self._parser.CurrentByteIndex
        if self._open == ['robot'] and tag == 'joint':
            is_fixed = attributes.get('type') == 'fixed'
            self._joints.append(UrdfJoint(attributes.get('name', ''), is_fixed, at, pose=np.eye(4)))
        elif self._open == ['robot', 'joint']:
            joint = self._joints[-1]
            if tag in ('parent', 'child'):
                setattr(joint, tag, attributes.get('link', '').lstrip('/'))
            elif tag == 'origin':
                joint.origin_start, joint.pose = at, self._origin(joint, attributes)
            elif tag.startswith('xacro:'):
                joint.pose = None
        self._open.append(tag)

    def _end(self, tag: str) -> None:
        self._open.pop()

    def _origin(self, joint: UrdfJoint, attributes: dict[str, str]) -> np.ndarray | None:
        texts = [attributes.get(name, '0 0 0') for name in ('xyz', 'rpy')]
        if any('$' in text for text in texts):
            self.is_xacro = True
            return None
        try:
            xyz, rpy = np.array([text.split() for text in texts], float).reshape(2, 3)
        except ValueError:
            xyz = rpy = np.full(3, np.nan)
        if not np.isfinite([xyz, rpy]).all():
            raise InputError(
                f"{self.path}: the joint '{joint.name}' needs 3 numbers in xyz and rpy"
            )
        return homogeneous(Rotation.from_euler('xyz', rpy).as_matrix(), xyz)

    def enter(self, tree: FrameTree) -> None:
        """Put its fixed joints into a tree. The others' present angles can only come from TF."""
        for joint in self.joints.values():
            if self.can_edit(joint.child):
                tree.put(Edge.fixed(joint.parent, joint.child, np.asarray(joint.pose)))

    def can_edit(self, child: str) -> bool:
        joint = self.joints.get(child)
        literal = joint is not None and '$' not in joint.parent + child
        return bool(literal and joint and joint.is_fixed and joint.pose is not None)

    def write(self, path: Path, origins: Mapping[str, Mapping[str, str]]) -> None:
        """Save a copy in which each named child's joint has these `xyz` and `rpy`."""
        edits = [self._edit(self.joints[child], values) for child, values in origins.items()]
        content = self._bytes
        for start, end, text in sorted(edits, reverse=True):
            content = content[:start] + text + content[end:]
        with replacing(path) as file:
            file.buffer.write(content)

    def _edit(self, joint: UrdfJoint, values: Mapping[str, str]) -> tuple[int, int, bytes]:
        start = joint.start if joint.origin_start is None else joint.origin_start
        match = _TAG.match(self._bytes, start)
        assert match  # the parser found a tag here
        missing = dict(values)

        def renewed(attribute: re.Match[str]) -> str:
            name, equals, old = attribute.groups()
            return f'{name}{equals}{old[0]}{missing.pop(name, old[1:-1])}{old[0]}'

        tag = '<origin/>' if joint.origin_start is None else match[0].decode('latin-1')
        tag = _ATTRIBUTE.sub(renewed, tag)
        added = ''.join(f' {name}="{value}"' for name, value in missing.items())
        text = tag.replace('<origin', '<origin' + added, 1).encode('latin-1')
        if joint.origin_start is not None:
            return start, match.end(), text
        indent = re.compile(rb'\s*').match(self._bytes, match.end())
        return match.end(), match.end(), (indent[0] if indent else b'') + text
