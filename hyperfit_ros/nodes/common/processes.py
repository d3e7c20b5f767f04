"""Start nodes as processes in a ROS domain of their own, for the demo, tests and benchmarks."""

from __future__ import annotations

import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

STOP_TIMEOUT = 15.0
"""Seconds that a node gets to end after Ctrl-C."""
_DOMAINS = range(40, 100)  # Clear of the low ids that robots use, and of the ephemeral ports.


def _discovery_port(domain: int) -> int:
    """Return the UDP port of a domain's first DDS participant on this machine."""
    return 7410 + 250 * domain


@contextmanager
def private_domain() -> Iterator[int]:
    """Keep ROS on this machine, in a domain that nothing else here uses, until the block ends."""
    for domain in _DOMAINS:
        # DDS leaves this TCP port alone, so holding it reserves the domain against other runs.
        reservation = socket.socket()
        try:
            reservation.bind(('127.0.0.1', _discovery_port(domain)))
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                probe.bind(('127.0.0.1', _discovery_port(domain)))
            break
        except OSError:
            reservation.close()
    else:
        raise OSError('every ROS domain from 40 to 99 is in use on this machine')
    before = dict(os.environ)
    os.environ.update(ROS_DOMAIN_ID=str(domain), ROS_AUTOMATIC_DISCOVERY_RANGE='LOCALHOST')
    for name in ('ROS_STATIC_PEERS', 'ROS_DISCOVERY_SERVER'):
        os.environ.pop(name, None)
    if os.environ.get('ROS_DISTRO') == 'humble':
        os.environ['ROS_LOCALHOST_ONLY'] = '1'
    try:
        yield domain
    finally:
        reservation.close()
        os.environ.clear()
        os.environ.update(before)


def use_large_cloud_profile() -> None:
    """Have nodes started from now on use the shipped Fast DDS profile, within `private_domain`."""
    for folder in Path(__file__).parents:  # A checkout, or the prefix of an installation.
        for config in (folder / 'config', folder / 'share' / 'hyperfit_ros' / 'config'):
            if (path := config / 'fastdds_large_clouds.xml').is_file():
                for name in ('FASTRTPS', 'FASTDDS'):  # The second from Kilted on.
                    os.environ[f'{name}_DEFAULT_PROFILES_FILE'] = str(path)
                return


def ros_arguments(
    parameters: Mapping[str, Any] | None = None, remappings: Mapping[str, str] | None = None
) -> list[str]:
    """Return the command-line form of parameters and remappings."""
    arguments = ['--ros-args']
    for name, value in (parameters or {}).items():
        arguments += ['-p', f'{name}:={json.dumps(value, ensure_ascii=False)}']
    for name, target in (remappings or {}).items():
        arguments += ['-r', f'{name}:={target}']
    return arguments


def start_node(
    executable: str,
    parameters: Mapping[str, Any] | None = None,
    remappings: Mapping[str, str] | None = None,
    output: IO[Any] | None = None,
) -> subprocess.Popen[bytes]:
    """Start one of this package's nodes, such as 'tracker_node'."""
    folder = executable.removesuffix('_node')
    command = [sys.executable, '-m', f'hyperfit_ros.nodes.{folder}.node']
    command += ros_arguments(parameters, remappings)
    return subprocess.Popen(command, stdout=output, stderr=output)


def stop_node(process: subprocess.Popen[bytes]) -> int:
    """Press Ctrl-C and return the exit status."""
    process.send_signal(signal.SIGINT)
    try:
        return process.wait(STOP_TIMEOUT)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.wait()
