"""Drive nodes through real rclpy, in this process (quick) or in their own."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.parameter import Parameter
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_srvs.srv import Trigger

from hyperfit_ros.nodes.common.processes import ros_arguments, start_node, stop_node

ROOT = Path(__file__).parents[2]
TIMEOUT = 30.0
START_TIMEOUT = 240.0  # A process may have to compile its kernels on a loaded machine.


def values(status):
    """A DiagnosticStatus's values as a dict of strings."""
    return {pair.key: pair.value for pair in status.values}


def xyz(field):
    return np.array([field.x, field.y, field.z])


def _obey_ctrl_c():
    """A background job ignores SIGINT, and `ros2 launch` would inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


class Process:
    """A running command whose output is kept."""

    def __init__(self, start, path):
        self._path = path
        with path.open('wb') as output:
            self.popen = start(output)

    @property
    def log(self):
        return self._path.read_text()

    def stop(self):
        """Press Ctrl-C and return the exit status."""
        return stop_node(self.popen)


class Ros:
    """A probe node and the nodes under test. Nothing spins except inside these methods."""

    def __init__(self, folder):
        self.folder = folder
        self.context = rclpy.Context()
        rclpy.init(args=[], context=self.context)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.node = rclpy.create_node('probe', context=self.context)
        self.executor.add_node(self.node)
        self.processes = []
        self.diagnostics = self.listen(DiagnosticArray, '/diagnostics', wait=False)
        os.environ['PYTHONPATH'] = os.pathsep.join([str(ROOT), os.environ.get('PYTHONPATH', '')])

    def add(self, node_class, parameters=None, remappings=None):
        """Run a node in this process. Its class passes keyword arguments on to rclpy's Node."""
        node = node_class(context=self.context, cli_args=ros_arguments(parameters, remappings))
        self.executor.add_node(node)
        return node

    def remove(self, node):
        self.executor.remove_node(node)
        node.destroy_node()

    def start(self, executable, parameters=None, remappings=None):
        """Run a node such as 'tracker_node' in its own process."""
        return self._keep(lambda output: start_node(executable, parameters, remappings, output))

    def run(self, *command):
        """Run any command in this domain."""
        return self._keep(
            lambda output: subprocess.Popen(
                command, stdout=output, stderr=output, preexec_fn=_obey_ctrl_c
            )
        )

    def _keep(self, start):
        self.processes.append(Process(start, self.folder / f'process{len(self.processes)}.log'))
        return self.processes[-1]

    def spin(self, duration):
        end = time.monotonic() + duration
        self.wait(lambda: time.monotonic() >= end, duration + TIMEOUT)

    def drain(self):
        """Deliver what nodes in this process have published so far."""
        for _ in range(30):
            self.executor.spin_once(timeout_sec=0)

    def wait(self, condition, timeout=None, describe=lambda: 'timed out'):
        """Spin until `condition()` is true, and return its value."""
        end = time.monotonic() + (timeout or (START_TIMEOUT if self.processes else TIMEOUT))
        while not (result := condition()):
            crashed = any(process.popen.poll() for process in self.processes)
            if (crashed and not condition()) or time.monotonic() > end:
                raise AssertionError('\n'.join([describe(), *(p.log for p in self.processes)]))
            self.executor.spin_once(timeout_sec=0.005)
        return result

    def listen(self, kind, topic, wait=True):
        """Return a list that fills with a topic's messages."""
        received = []
        self.node.create_subscription(kind, topic, lambda message: received.append(message), 1000)
        if wait:
            self.wait(lambda: self.node.count_publishers(topic), describe=lambda: f'no {topic}')
            self.spin(0.2 if self.processes else 0.02)  # The other side must find us too.
        return received

    def publisher(self, kind, topic, best_effort=False, depth=100, wait=True):
        """Return a publisher, once a subscriber has matched it."""
        policy = ReliabilityPolicy.BEST_EFFORT if best_effort else ReliabilityPolicy.RELIABLE
        made = self.node.create_publisher(kind, topic, QoSProfile(depth=depth, reliability=policy))
        if wait:
            self.wait(made.get_subscription_count, describe=lambda: f'nobody takes {topic}')
            self.spin(0.2 if self.processes else 0.02)
        return made

    def call(self, service, kind=Trigger, **request):
        client = self.node.create_client(kind, service)
        self.wait(client.service_is_ready, describe=lambda: f'no service {service}')
        future = client.call_async(kind.Request(**request))
        self.wait(future.done, describe=lambda: f'no answer from {service}')
        self.node.destroy_client(client)
        return future.result()

    def set_parameters(self, node_name, parameters):
        """Set parameters all at once, and return the SetParametersResult."""
        changes = [Parameter(k, value=v).to_parameter_msg() for k, v in parameters.items()]
        service = f'{node_name}/set_parameters_atomically'
        return self.call(service, SetParametersAtomically, parameters=changes).result

    def status(self, text, name=''):
        """Wait for a new diagnostic status with `text` in its message and `name` in its name."""
        self.diagnostics.clear()

        def seen():
            return [s for array in self.diagnostics for s in array.status if name in s.name]

        return self.wait(
            lambda: next((status for status in seen() if text in status.message), None),
            describe=lambda: f'no {text!r} among { {status.message for status in seen()} }',
        )

    def close(self):
        for process in self.processes:
            process.stop()
        for node in self.executor.get_nodes():
            self.remove(node)
        self.executor.shutdown()
        self.context.try_shutdown()
