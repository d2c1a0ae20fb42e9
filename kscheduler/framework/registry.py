"""Finds plugins by name, through the entry-point group `kscheduler.plugins`."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points

from kscheduler.api.errors import UserError
from kscheduler.config import PluginInfo
from kscheduler.framework.plugin import POINTS, Plugin

GROUP = "kscheduler.plugins"


class Registry(Mapping[str, PluginInfo]):
    """A plugin is imported when it is first looked up.

    `extra` adds plugins that no package declares, as classes or as `module:Class`. Each is named
    after its class.
    """

    def __init__(self, extra: Iterable[str | type[Plugin]] = ()) -> None:
        self._sources: dict[str, EntryPoint | type[Plugin]] = {
            point.name: point for point in entry_points(group=GROUP)
        }
        for source in extra:
            if not isinstance(source, str):
                self._sources[source.__name__] = source
            elif EntryPoint.pattern.fullmatch(source) and ":" in source:
                name = source.rpartition(":")[2]
                self._sources[name] = EntryPoint(name, source, GROUP)
            else:
                raise UserError(f"the plugin {source!r} is not of the form module:Class")

    def load(self, name: str) -> type[Plugin]:
        source = self._sources[name]
        if isinstance(source, EntryPoint):
            try:
                loaded = source.load()
            except Exception as error:
                why = f"{type(error).__name__}: {error}"
                raise UserError(f"cannot load the plugin {source.value}: {why}") from error
            if not (isinstance(loaded, type) and issubclass(loaded, Plugin)):
                raise UserError(f"{source.value} is not a subclass of kscheduler.framework.Plugin")
            source = self._sources[name] = loaded
        return source

    def __getitem__(self, name: str) -> PluginInfo:
        plugin = self.load(name)
        points = frozenset(point for point, base in POINTS.items() if issubclass(plugin, base))
        return PluginInfo(points, plugin.Args, plugin.required_points)

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)
