"""Choosing a method, a preset, and changes to single settings."""

from __future__ import annotations

import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping

from fastseg.core.arguments import check_mapping, check_type
from fastseg.core.errors import InputError
from fastseg.methods import MethodSettings, method_entry

PRESETS = ("default", "paper")

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """Split each KEY=VALUE of a command line."""
    parsed = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{assignment!r} is not of the form KEY=VALUE")
        parsed[key.strip()] = value.strip()
    return parsed


def resolve(method: str, preset: str = "default", changes: Mapping[str, object] | None = None) -> MethodSettings:
    """A method's `Settings`: a preset with changes, whose values may be given as text."""
    presets = method_entry(method).load().PRESETS
    check_type(preset, str, "preset", "a preset's name")
    if preset not in presets:
        raise InputError(f"unknown preset {preset!r}: choose {' or '.join(presets)}")
    return changed(method, presets[preset], changes)


def lumen_of(settings: MethodSettings) -> str:
    """The structure that a tubular method is to learn as a second contour; empty if there is none."""
    return str(vars(settings).get("lumen", ""))


def changed(method: str, settings: MethodSettings, changes: Mapping[str, object] | None) -> MethodSettings:
    """A method's settings with changes, whose values may be given as text."""
    check_mapping(changes, str, object, "settings", "a mapping from settings' names to their values")
    kinds = {field.name: getattr(field.type, "__name__", field.type) for field in dataclasses.fields(settings)}
    values = {}
    for key, value in (changes or {}).items():
        name = key.replace("-", "_")
        if name not in kinds:
            close = difflib.get_close_matches(name, kinds, n=1)
            hint = f"did you mean {close[0]}?" if close else f"choose from {', '.join(kinds)}"
            raise InputError(f"{method} has no setting {key!r}: {hint}")
        values[name] = _convert(name, value, next((kind for kind in _EXPECTED if kind.__name__ == kinds[name]), str))
    return dataclasses.replace(settings, **values)


def _convert(name: str, value: object, kind: type) -> object:
    try:
        converted = _TRUTH[str(value).lower()] if kind is bool else kind(str(value))
    except (KeyError, ValueError):
        converted = None
    if converted is None or value is None or (kind is float and not math.isfinite(converted)):
        raise InputError(f"the setting {name} must be {_EXPECTED[kind]}, not {value!r}")
    return converted
