"""The launch description that the node launch files share."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory
from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from hyperfit_ros.settings import Setting

PACKAGE = 'hyperfit_ros'
_USE_SIM_TIME = Setting('use_sim_time', bool, 'Take the time from /clock.', default=False)
_RVIZ = Setting('rviz', bool, 'Also start RViz.', default=False)


def shared_file(*parts: str) -> str:
    """Return the path of an installed launch or config file."""
    return str(Path(get_package_share_directory(PACKAGE), *parts))


def launch_node(
    executable: str,
    node_name: str,
    config: str,
    topics: Mapping[str, str],
    settings: Mapping[str, Setting],
    parameters: str = '',
    companions: Sequence[str] = (),
) -> LaunchDescription:
    """Describe one node with the usual arguments, in a scope that keeps them from leaking.

    `config` names config/<config>.yaml and config/<config>.rviz. `topics` maps an argument to the
    topic that it remaps, and `settings` maps one to the parameter that it sets when given.
    `parameters` names another default parameter file. `companions` are executables to start too.
    """
    arguments = {
        'namespace': ('', 'Namespace of the node.'),
        'node_name': (node_name, 'Name of the node.'),
        'params_file': (shared_file('config', f'{parameters or config}.yaml'), 'Parameter file.'),
        **{name: (topic, f'Topic to use for {topic}.') for name, topic in topics.items()},
        **{name: ('', f'{s.meaning} Takes {s.expected}.') for name, s in settings.items()},
        **{flag.name: ('false', flag.meaning) for flag in (_USE_SIM_TIME, _RVIZ)},
        'log_level': ('info', 'Log level of the node.'),
    }

    def start(context: LaunchContext) -> list[Node]:
        given = {name: context.launch_configurations[name] for name in arguments}
        if not Path(given['params_file']).is_file():
            raise ValueError(f'params_file {given["params_file"]!r} does not exist')
        # Left unset when false, so that an including file's SetParameter still applies.
        clock = [{'use_sim_time': True}] if _USE_SIM_TIME.parse(given['use_sim_time']) else []
        remappings = [
            (topic, given[name]) for name, topic in topics.items() if given[name] != topic
        ]
        common = {
            'namespace': given['namespace'] or None,
            'ros_arguments': ['--log-level', given['log_level']],
            'output': 'screen',
        }
        nodes = [
            Node(
                package=PACKAGE,
                executable=executable,
                name=given['node_name'],
                parameters=[given['params_file'], _overrides(settings, given), *clock],
                remappings=remappings,
                **common,
            ),
            *(Node(package=PACKAGE, executable=e, parameters=clock, **common) for e in companions),
        ]
        if _RVIZ.parse(given['rviz']):
            if not shutil.which('rviz2'):
                raise ValueError('rviz:=true needs the package rviz2')
            if not Path(shared_file('config', f'{config}.rviz')).is_file():
                raise ValueError(f'{executable} has nothing to show in RViz')
            own = given['node_name']
            shown = [(f'{node_name}/{t}', f'{own}/{t}') for t in ('markers', 'inliers')]
            shown.append(('markers', f'{own}/markers'))
            if given.get('topics'):  # the Scan display shows the first
                first = settings['topics'].parse(given['topics'])[0]
                shown.append(('points', given.get(first, first)))
            nodes.append(
                Node(
                    package=PACKAGE,
                    executable='viewer_node',
                    arguments=['-d', shared_file('config', f'{config}.rviz')],
                    parameters=clock,
                    remappings=shown + remappings,
                    **common,
                )
            )
        return nodes

    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, (default, description) in arguments.items()
    ]
    return LaunchDescription([GroupAction([*declarations, OpaqueFunction(function=start)])])


def _overrides(settings: Mapping[str, Setting], given: Mapping[str, str]) -> dict[str, Any]:
    """Return the parameters given as arguments. One size clears the others in the file."""
    chosen = {name: setting for name, setting in settings.items() if given[name]}
    groups = {setting.group for setting in chosen.values() if setting.group}
    values = {setting.name: '' for setting in settings.values() if setting.group in groups}
    values.update({setting.name: setting.parse(given[name]) for name, setting in chosen.items()})
    return {
        name: ParameterValue(value, value_type=str) if isinstance(value, str) else value
        for name, value in values.items()
    }
