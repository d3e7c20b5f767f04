"""A command or a node that gets a signal during a compilation, where Python drops exceptions.

Usage: python -m test.interrupted command|node SIGNAL
"""

import signal
import sys

import numba
from numba.extending import overload

from hyperfit_ros.warmup import announcing


class SignalsWhenDestroyed:
    def __del__(self):
        signal.raise_signal(signal.Signals[sys.argv[2]])


def one():
    return 1


@overload(one)
def compile_one():
    SignalsWhenDestroyed()
    return lambda: 1


def compile_kernel():
    with announcing(print):
        numba.njit(lambda: one())()
        print('went on')


def command():
    from hyperfit_ros.cli import demo
    from hyperfit_ros.cli.main import main

    demo.command.callback = lambda **_: compile_kernel()
    main(['demo'])


def node():
    from rclpy.node import Node

    from hyperfit_ros.nodes.common.runner import run

    def create():
        made = Node('compiling')
        compile_kernel()
        return made

    run(create)


if __name__ == '__main__':
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    {'command': command, 'node': node}[sys.argv[1]]()
