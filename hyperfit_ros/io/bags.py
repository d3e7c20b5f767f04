"""ROS 1 and ROS 2 bags as streams of messages, without ROS."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hyperfit_ros.errors import InputError
from hyperfit_ros.io.damage import DamageLog

if TYPE_CHECKING:
    from rosbags.interfaces import Connection
    from rosbags.typesys.store import Typestore

Messages = Generator[tuple[str, Any], None, None]

BAG_PARTS = ('metadata.yaml', '*.mcap', '*.db3', '*.zstd')
"""Patterns for the files in the folder of a ROS 2 bag."""
_SUFFIXES = ('.bag', '.mcap', '.db3', '.zstd')

_log = logging.getLogger(__name__)


def is_bag(path: str | Path) -> bool:
    """Whether the path names a bag rather than a point file or a text log."""
    path = Path(path)
    return path.is_dir() or path.suffix.lower() in _SUFFIXES or _is_metadata(path)


def _is_metadata(path: Path) -> bool:
    return path.name == 'metadata.yaml'


def choose_topic(
    source: Path, topic: str | None, candidates: Collection[str], what: str, contents: str
) -> str:
    """Return the candidate that `topic` names, or the only one. Errors list what `source` has."""
    listed = ', '.join(sorted(candidates))
    if not candidates:
        raise InputError(f'{source} has no {what} messages; it has: {contents or "nothing"}')
    if topic is None:
        if len(candidates) > 1:
            raise InputError(f'{source} has several {what} topics; name one of: {listed}')
        return next(iter(candidates))
    for name in (topic, f'/{topic}', topic.strip('/')):
        if name in candidates:
            return name
    raise InputError(f'{source} has no {what} messages on {topic}; it has them on: {listed}')


class Bag:
    """A ROS 2 bag folder, a lone .mcap or .db3 file, or a ROS 1 .bag. Use it in a `with` block."""

    def __init__(self, path: str | Path) -> None:
        from hyperfit_ros.io.bag_storage import open_storage

        path = Path(path)
        self.path = path.parent if _is_metadata(path) else path
        self._stack = ExitStack()
        self._readers = open_storage(self.path, self._stack)
        self._connections = [each for reader in self._readers for each in reader.connections]
        self._stores: dict[str, Typestore] = {}
        self.topics: dict[str, str] = {
            each.topic: each.msgtype for each in self._connections if each.msgcount
        }
        """The message type of each topic that has messages."""

    def __enter__(self) -> Bag:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def fields(self, message_type: str) -> dict[str, str]:
        """The fields of a type that are messages themselves, with their types.

        Empty for a type that the bag does not define.
        """
        try:
            _, fields = self._store(message_type).fielddefs[message_type]
        except InputError:
            return {}
        return {name: detail for name, (_, detail) in fields if isinstance(detail, str)}

    def choose(self, topic: str | None, candidates: Collection[str], what: str) -> str:
        """Check the topic that the user named, or take the only candidate if none was named."""
        return choose_topic(self.path, topic, candidates, what, self.contents())

    def contents(self) -> str:
        return ', '.join(f'{name} ({kind})' for name, kind in sorted(self.topics.items()))

    def messages(
        self, topics: Collection[str], convert: Callable[[Any], Any] = lambda message: message
    ) -> Messages:
        """Yield (topic, message) in recording order, with a progress bar on a terminal.

        Damaged messages are left out with a warning. If there is no other, InputError is raised.
        """
        return self.converted(dict.fromkeys(topics, convert))

    def converted(self, converters: Mapping[str, Callable[[Any], Any]]) -> Messages:
        """Like `messages`, with a conversion for each topic."""
        from tqdm import tqdm

        total = sum(each.msgcount for each in self._connections if each.topic in converters)
        damage, records = DamageLog(self.path, 'message'), self._records(converters)
        for connection, data in tqdm(records, total=total, unit=' msg', leave=False, disable=None):
            topic, deserialize = connection.topic, self._deserializer(connection)
            try:
                message = converters[topic](deserialize(data))
            except Exception as error:
                damage.add(topic, error)
                continue
            damage.add(topic)
            yield topic, message
        damage.report(converters)

    def first(self, topic: str) -> Any:
        """Return a topic's first message that can be read, or raise InputError."""
        with closing(self.messages([topic])) as messages:
            return next(messages)[1]

    def _deserializer(self, connection: Connection) -> Callable[[bytes], Any]:
        from hyperfit_ros.io.bag_storage import unpacked

        store = self._store(connection.msgtype)
        is_ros1 = self.path.suffix.lower() == '.bag' and self.path.is_file()
        deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
        # Slices of a memoryview are not copies.
        return lambda data: deserialize(
            memoryview(data if is_ros1 else unpacked(data)), connection.msgtype
        )

    def _records(self, topics: Collection[str]) -> Iterator[tuple[Connection, bytes]]:
        count = 0
        for reader in self._readers:
            connections = [
                each
                for each in reader.connections
                if each.topic in topics and each.msgtype == self.topics.get(each.topic)
            ]
            try:
                for connection, _, data in reader.messages(connections) if connections else ():
                    count += 1
                    yield connection, data
            except Exception as error:
                cause = str(error) or type(error).__name__
                _log.warning(
                    '%s is cut short or damaged after %d message(s): %s', self.path, count, cause
                )

    def _store(self, message_type: str) -> Typestore:
        """Parse definitions only as needed, so that another topic's bad one does no harm."""
        if message_type not in self._stores:
            same = (each for each in self._connections if each.msgtype == message_type)
            defined = next((each for each in same if each.msgdef.data), None)
            self._stores[message_type] = _type_store(message_type, defined)
        return self._stores[message_type]


def _type_store(message_type: str, connection: Connection | None) -> Typestore:
    from rosbags import typesys

    if connection is None:  # recorders up to Humble store no definitions
        store = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
        if message_type not in store.fielddefs:
            raise InputError(f'the bag does not hold the definition of {message_type}')
        return store
    store, text = typesys.get_typestore(typesys.Stores.EMPTY), connection.msgdef.data
    try:
        if connection.msgdef.format.name == 'IDL':
            for part in filter(str.strip, re.split(r'={80}\nIDL: .*\n', text)):
                store.register(typesys.get_types_from_idl(part))
        else:
            store.register(typesys.get_types_from_msg(text, message_type))
    except typesys.TypesysError as error:
        raise InputError(f"the bag's definition of {message_type} is damaged") from error
    return store
