"""Works out which plugins each profile runs, where, in what order and with which arguments."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from kscheduler.config.configuration import Configuration
from kscheduler.config.decoding import decode
from kscheduler.config.errors import Place, closest, quoted
from kscheduler.config.merging import at_point, with_defaults
from kscheduler.config.names import LACKING, ORIGINAL_POINTS
from kscheduler.config.schema import MULTI_POINT, POINTS, Entry, PluginSet, RawProfile
from kscheduler.config.translation import Arguments, Names, translate

_GUARD = "UnsupportedFeatures"


@dataclass(frozen=True)
class PluginInfo:
    """What the configuration needs to know about an installed plugin."""

    points: frozenset[str]
    args: type | None  # A msgspec Struct, whose `__post_init__` may raise ValueError.
    required_points: frozenset[str] = frozenset()  # Needed if it is enabled anywhere.


@dataclass(frozen=True)
class Profile:
    name: str
    points: Mapping[str, tuple[str, ...]]  # Every extension point, with its plugins in order.
    weights: Mapping[str, int]  # Of the plugins at `score`.
    args: Mapping[str, Any]  # Of the enabled plugins that take any.
    aliases: Mapping[str, str] = field(default_factory=dict)  # Our name: the file's.


Catalog = Mapping[str, PluginInfo]


def resolve(
    configuration: Configuration, catalog: Catalog, notify: Callable[[str], None]
) -> tuple[Profile, ...]:
    """Only the plugins in use are looked up in the catalog, since a look-up imports one."""
    place = Place(configuration.source) / "profiles"
    names = Names(catalog.keys())
    _refuse_unknown_plugins(configuration.profiles, names, place)
    for notice in configuration.notices:
        notify(notice)
    profiles = tuple(
        _resolve_profile(raw, catalog, names, place / index, notify)
        for index, raw in enumerate(configuration.profiles)
    )
    _check_one_queue(profiles, place)
    return profiles


def _refuse_unknown_plugins(profiles: Iterable[RawProfile], names: Names, place: Place) -> None:
    unknown: dict[str, Place] = {}
    for index, profile in enumerate(profiles):
        for point, plugins in profile.plugins.by_point().items():
            for position, entry in enumerate(plugins.enabled):
                if entry.name not in names:
                    at = place / index / "plugins" / point / "enabled" / position
                    unknown.setdefault(entry.name, at)
    if len(unknown) == 1:
        [(name, at)] = unknown.items()
        raise at.error(f"unknown plugin {quoted(name)}; {_remedy(name, names)}")
    if unknown:
        listed = "; ".join(
            f"{quoted(name)} at {at.path} ({_remedy(name, names)})" for name, at in unknown.items()
        )
        raise Place(place.source).error(f"{len(unknown)} unknown plugins: {listed}")


def _remedy(name: str, names: Names) -> str:
    if name in LACKING:
        return LACKING[name]
    if meant := closest(name, sorted(names.installed), cutoff=0.8):
        return f"did you mean {meant!r}?"
    return "remove it, or install a Python package that provides it"


def _resolve_profile(
    raw: RawProfile, catalog: Catalog, names: Names, place: Place, notify: Callable[[str], None]
) -> Profile:
    translated = translate(raw, names, place, notify)
    for point, plugins in translated.sets.items():
        _check_enabled(point, plugins, catalog, place / "plugins" / point / "enabled")
    entries = _entries(translated.sets, catalog, place / "plugins")
    points = {point: tuple(entry.name for entry in entries[point]) for point in POINTS}
    enabled = dict.fromkeys(name for point in POINTS for name in points[point])
    _check_points(points, enabled, catalog, place / "plugins")
    if _GUARD not in enabled and not _disabled_by_name(_GUARD, translated.sets):
        notify(
            (place / "plugins").say(
                f"'*' also disables {_GUARD}, so pods that need what kscheduler lacks will be "
                "bound without it; enable it, or disable it by name"
            )
        )
    for name in translated.arguments.keys() - enabled.keys():
        notify(translated.arguments[name].place.say(f"ignored: {name} is not enabled"))
    return Profile(
        name=raw.scheduler_name,
        points=points,
        weights={entry.name: entry.weight or 1 for entry in entries["score"]},
        args=_decode_arguments(enabled, translated.arguments, catalog, place / "pluginConfig"),
        aliases=translated.aliases,
    )


def _disabled_by_name(name: str, sets: Mapping[str, PluginSet]) -> bool:
    return any(entry.name == name for plugins in sets.values() for entry in plugins.disabled)


def _check_enabled(point: str, plugins: PluginSet, catalog: Catalog, place: Place) -> None:
    seen = set()
    for name in (entry.name for entry in plugins.enabled):
        if name in seen:
            raise place.error(f"{name} is listed twice; remove one")
        seen.add(name)
        own = catalog[name].points
        if point not in (MULTI_POINT, *own, *ORIGINAL_POINTS.get(name, ())):
            right = ", ".join(each for each in POINTS if each in own)
            raise place.error(f"{name} has no {point}; enable it at {right} or by multiPoint")


def _entries(
    sets: Mapping[str, PluginSet], catalog: Catalog, place: Place
) -> dict[str, list[Entry]]:
    multi_point = with_defaults(sets[MULTI_POINT])
    installed = set(catalog)
    if missing := [entry.name for entry in multi_point if entry.name not in installed]:
        raise place.error(f"default plugins are not installed: {', '.join(missing)}")
    return {
        point: [
            entry
            for entry in at_point(sets[point], multi_point)
            if point in catalog[entry.name].points
        ]
        for point in POINTS
    }


def _check_points(
    points: Mapping[str, tuple[str, ...]], enabled: Iterable[str], catalog: Catalog, place: Place
) -> None:
    if not points["queueSort"]:
        raise (place / "queueSort").error("no plugin sorts the queue; enable PrioritySort")
    if len(points["queueSort"]) > 1:
        raise (place / "queueSort").error(
            f"{' and '.join(points['queueSort'])} would each sort the queue; disable all but one"
        )
    if not points["bind"]:
        raise (place / "bind").error("no plugin binds; enable DefaultBinder")
    for name in enabled:
        required = catalog[name].required_points
        if missing := [p for p in POINTS if p in required and name not in points[p]]:
            raise place.error(
                f"{name} also needs {' and '.join(missing)}; enable it there, or by multiPoint"
            )


def _decode_arguments(
    enabled: Iterable[str], arguments: Mapping[str, Arguments], catalog: Catalog, place: Place
) -> dict[str, Any]:
    decoded: dict[str, Any] = {}
    for name in enabled:
        given = arguments.get(name, Arguments({}, place / name))
        if struct := catalog[name].args:
            decoded[name] = decode(given.values, struct, given.place)
        elif given.values:
            raise given.place.error(f"{name} takes no arguments; remove them")
    return decoded


def _check_one_queue(profiles: tuple[Profile, ...], place: Place) -> None:
    [first] = profiles[0].points["queueSort"]
    for index, profile in enumerate(profiles):
        if profile.points["queueSort"] != (first,):
            raise (place / index / "plugins" / "queueSort").error(
                f"all profiles share one queue; sort it by {first}, as the first profile does"
            )
