"""Keeps a plugin's exception from costing more than one pod's attempt."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar

from kscheduler.framework.client import ApiError
from kscheduler.scheduler import metrics

P = ParamSpec("P")
T = TypeVar("T")

log = logging.getLogger(__name__)


class PluginError(Exception):
    """An attempt cannot go on. The text names the plugin."""


def call(method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a plugin's method, turning whatever it raises into a PluginError."""
    try:
        return method(*args, **kwargs)
    except PluginError:
        raise
    except Exception as error:
        raise _blame(method, error) from error


async def call_async(method: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
    """The same, but an ApiError is no fault of the plugin's, and passes through."""
    try:
        return await method(*args, **kwargs)
    except (ApiError, PluginError):
        raise
    except Exception as error:
        raise _blame(method, error) from error


def call_or(default: T, method: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a plugin's method where there is no attempt to fail."""
    try:
        return call(method, *args, **kwargs)
    except PluginError:
        return default


def _blame(method: Any, error: Exception) -> PluginError:
    plugin = method.__self__.name
    text = f'running {method.__name__} of plugin "{plugin}": {type(error).__name__}: {error}'
    log.error("%s", text, exc_info=error)
    metrics.PLUGIN_ERRORS.labels(plugin).inc()
    return PluginError(text)
