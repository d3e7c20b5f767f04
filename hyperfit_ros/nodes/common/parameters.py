"""Declare settings as ROS parameters, check changes to them, and name misspelled ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from hyperfit_ros.nodes.common.diagnostics import WARN, Status
from hyperfit_ros.settings import Setting

Values = Mapping[str, Any]


class ConfigurableNode(Node):
    """A node that knows which parameter names it was given, so that `Parameters` can check them.

    rclpy shows those names in one public way: asked to, its constructor passes them all to
    `declare_parameters`. That call is only noted here, since it would refuse an empty list.
    """

    def __init__(self, name: str, **options: Any) -> None:
        self.given_parameters: list[str] = []
        self._constructed = False
        super().__init__(
            name,
            # Lets a misspelled change reach our own check. rclpy's refusal may not name it.
            allow_undeclared_parameters=True,
            automatically_declare_parameters_from_overrides=True,
            **options,
        )
        self._constructed = True

    def declare_parameters(
        self, namespace: str, parameters: Any, ignore_override: bool = False
    ) -> list[Parameter]:
        if ignore_override and not self._constructed:
            self.given_parameters += [name for name, *_ in parameters]
            return []
        return super().declare_parameters(namespace, parameters, ignore_override)


class Parameters(Values):
    """The checked values of a node's settings, by name. A bad one raises ValueError."""

    def __init__(self, node: ConfigurableNode, settings: Iterable[Setting]) -> None:
        self._node = node
        self._settings: dict[str, Setting] = {}
        self._values: dict[str, Any] = {}
        self._apply: Callable[[Values], None] = lambda values: None
        self._declaring = False
        node.add_on_set_parameters_callback(self._on_set)
        self.declare(settings)

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def declare(self, settings: Iterable[Setting]) -> None:
        """Add settings, such as those whose names depend on earlier ones."""
        for setting in settings:
            self._settings[setting.name] = setting
            self._values[setting.name] = setting.parse(self._declare(setting))

    def on_change(self, apply: Callable[[Values], None]) -> None:
        """Call `apply` with all values after a change. Its ValueError refuses the whole change."""
        self._apply = apply

    def unknown(self) -> str:
        """Name the parameters that were given but do not exist, or return ''."""
        return self._name_unknown(self._node.given_parameters)

    def statuses(self) -> list[Status]:
        """Return a warning about unknown parameters, if there are any."""
        unknown = self.unknown()
        return [Status('parameters', WARN, unknown)] if unknown else []

    def _name_unknown(self, names: Iterable[str]) -> str:
        remarks = []
        for name in sorted(names):
            known = name in self._settings or self._node.has_parameter(name)
            if not known and not name.startswith('qos_overrides.'):
                meant = [setting for setting in self._settings if setting.endswith(f'.{name}')]
                meant = meant or get_close_matches(name, self._settings, n=1)
                hint = f" (did you mean '{meant[0]}'?)" if meant else ''
                remarks.append(f"unknown parameter '{name}'{hint}")
        return '; '.join(remarks)

    def _declare(self, setting: Setting, ignore_override: bool = False) -> Any:
        descriptor = ParameterDescriptor(
            description=setting.meaning,
            additional_constraints=setting.expected,
            dynamic_typing=True,  # so that 1 serves for 1.0
        )
        # `ros2 param dump` writes no value as null, which would be read back as text.
        default = '' if setting.default is None else setting.default
        self._declaring = True
        try:
            return self._node.declare_parameter(
                setting.name, default, descriptor, ignore_override
            ).value
        finally:
            self._declaring = False

    def _on_set(self, parameters: list[Parameter]) -> SetParametersResult:
        if self._declaring:
            return SetParametersResult(successful=True)
        given = {p.name: p.value for p in parameters if p.name in self._settings}
        try:
            if unknown := self._name_unknown(parameter.name for parameter in parameters):
                raise ValueError(unknown)
            changes = {name: self._settings[name].parse(value) for name, value in given.items()}
            for name, value in changes.items():
                if not self._settings[name].live and value != self._values[name]:
                    raise ValueError(f'{name} is read at start-up only')
            groups = {self._settings[name].group for name in changes if changes[name] is not None}
            displaced = {
                name: setting.default
                for name, setting in self._settings.items()
                if setting.group and setting.group in groups and name not in changes
            }
            values = {**self._values, **displaced, **changes}
            if values != self._values:
                self._apply(values)
        except ValueError as error:
            self._node.get_logger().warning(f'parameter change refused: {error}')
            return SetParametersResult(successful=False, reason=str(error))
        self._values = values
        if self._node.executor is not None:
            self._node.executor.create_task(self._restore_unset)
        return SetParametersResult(successful=True)

    def _restore_unset(self) -> None:
        """Show displaced parameters as unset, and declare again those that a client deleted."""
        node = self._node
        for name, setting in self._settings.items():
            if node.has_parameter(name):
                if setting.parse(node.get_parameter(name).value) == self._values[name]:
                    continue
                node.undeclare_parameter(name)
            self._declare(setting, ignore_override=True)
