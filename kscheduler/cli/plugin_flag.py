"""`--plugin module:Class`, for trying a plugin that is not packaged yet."""

import argparse
import os
import sys

from kscheduler.framework.registry import Registry


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE:CLASS",
        help="a plugin on the Python path or in the current folder; may be repeated",
    )


def registry(args: argparse.Namespace) -> Registry:
    """The current folder comes last, so that its files shadow no library."""
    if args.plugin and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    return Registry(args.plugin)
