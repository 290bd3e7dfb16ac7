"""The options that choose how a model is loaded."""

from __future__ import annotations

import functools
import json
import time
from collections.abc import Callable
from typing import Any

import click

from armpy._kernels.engine import THREAD_LIMIT
from armpy.backends.dynamic import load_dynamic_backends
from armpy.backends.registry import DEFAULT_BACKENDS
from armpy.cli.options import assignments, grouped, words
from armpy.limits import MAX_TENSOR_BYTES
from armpy.prediction.model import Engine


def _option_value(text: str) -> Any:
    """As text, False would count as true."""
    try:
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    except ValueError:
        return text


_loads_backends = functools.partial(
    click.option,
    "--dynamic-backends-path",
    "dynamic_backends",
    type=click.Path(exists=True, file_okay=False),
    callback=lambda context, parameter, folder: load_dynamic_backends(folder),
    help="Also load the backends in this folder's *_backend.py files.",
)
dynamic_backends_option = _loads_backends(expose_value=False)
signature_option = click.option(
    "--signature", metavar="KEY", help="Use this signature. By default, the first subgraph."
)
shape_option = click.option(
    "--shape",
    "shapes",
    multiple=True,
    metavar="NAME=N,N...",
    callback=assignments(lambda text: tuple(map(click.IntRange(0, MAX_TENSOR_BYTES), words(text)))),
    help="Resize the input with this name or position.",
)
engine_options = grouped(
    "engine",
    Engine,
    signature_option,
    shape_option,
    click.option(
        "--backends",
        default=",".join(DEFAULT_BACKENDS),
        show_default=True,
        metavar="ID,...",
        callback=lambda context, parameter, text: words(text),
        help="Backends in order of preference.",
    ),
    _loads_backends(),
    click.option("--threads", type=click.IntRange(1, THREAD_LIMIT), help="CpuAcc's threads. By default, one a core."),
    click.option("--fast-math", is_flag=True, help="Let CpuAcc multiply floats as bfloat16, if the CPU can."),
    click.option(
        "--option",
        "options",
        multiple=True,
        metavar="ID.NAME=VALUE",
        callback=assignments(_option_value),
        help="An option of a backend's own.",
    ),
)


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
