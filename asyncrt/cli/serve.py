"""Serve models over TensorFlow Serving's API and the Open Inference Protocol.

The flags are TensorFlow Serving's, so they have underscores, and a boolean may have a value.
"""

import argparse
import contextlib
import dataclasses
import difflib
import gc
import logging
import os
import sys
from collections.abc import Coroutine, Sequence
from typing import Any

from asyncrt.cli.errors import DONE, Terminated, UsageError, diagnose
from asyncrt.cli.programs import import_user_module
from asyncrt.cli.runtimes import run_loop
from asyncrt.serve.settings import Listening, Settings
from asyncrt.values.errors import needs_extra

_GROUPS = {"models and requests": Settings, "listening": Listening}
_FIELDS = {field.name: field for kind in _GROUPS.values() for field in dataclasses.fields(kind)}
_OTHER_FLAGS = ("help", "version", "kernels", "worker_channel")
# These only tune TensorFlow or its threads. Each is accepted, whatever its value.
_TUNING_SWITCHES = (
    "enable_profiler",
    "flush_filesystem_caches",
    "prefer_tflite_model",
    "remove_unused_fields_from_bundle_metagraph",
    "skip_initialize_tpu",
    "xla_cpu_compilation_enabled",
    "xla_gpu_compilation_enabled",
)
_TUNING_FLAGS = (
    *_TUNING_SWITCHES,
    "grpc_max_threads",
    "mixed_precision",
    "num_load_threads",
    "num_tflite_interpreters_per_pool",
    "num_tflite_pools",
    "num_unload_threads",
    "per_process_gpu_memory_fraction",
    "platform_config_file",
    "rest_api_num_threads",
    "tensorflow_inter_op_parallelism",
    "tensorflow_intra_op_parallelism",
    "tensorflow_session_config_file",
    "tensorflow_session_parallelism",
    "thread_pool_factory_config_file",
)
# Health checks are always on, and ALTS is refused.
_FIXED_SWITCHES = ("enable_grpc_healthcheck_service", "use_alts_credentials")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_CLOSING_SECONDS = 3.0
_SWITCH_SECONDS = 0.0005  # Python's default is 0.005.
_COLLECTIONS_PER_FULL_ONE = 200  # Python's default is 10.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "asyncrt serve [PATH] [--FLAG=VALUE ...]"
    parser.add_argument(
        "program",
        nargs="?",
        metavar="PATH",
        help="a SavedModel, a folder of numbered versions, or an .mlir or .bef file",
    )
    parser.add_argument(
        "--kernels",
        action="append",
        default=[],
        metavar="MODULE",
        help="import a module or a .py file that declares kernels; repeatable",
    )
    for title, kind in _GROUPS.items():
        group = parser.add_argument_group(title)
        for field in dataclasses.fields(kind):
            default, summary = field.default, field.metadata["help"]
            parse: Any = _boolean if type(default) is bool else type(default)
            group.add_argument(
                f"--{field.name}",
                type=parse,
                default=default,
                metavar={bool: "BOOL", str: "TEXT"}.get(type(default), "N"),
                help=summary + (f" (default: {str(default).lower()})" if default else ""),
            )
    for name in _FIXED_SWITCHES:
        parser.add_argument(f"--{name}", type=_boolean, help=argparse.SUPPRESS)
    for name in _TUNING_FLAGS:
        parser.add_argument(f"--{name}", help=argparse.SUPPRESS)
    parser.add_argument("--worker_channel", type=int, help=argparse.SUPPRESS)


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")
    return _BOOLEANS[text.lower()]


def prepare_arguments(argv: Sequence[str]) -> list[str]:
    """Rewrite TensorFlow Serving's habits for argparse.

    A bare boolean gets its value, or it would take the next word. An unknown flag is dropped with a
    warning, because TensorFlow Serving starts in spite of one, and command lines hold stale ones.
    """
    known = [*_FIELDS, *_FIXED_SWITCHES, *_TUNING_FLAGS, *_OTHER_FLAGS]
    switches = {name for name, field in _FIELDS.items() if type(field.default) is bool}
    switches |= {*_FIXED_SWITCHES, *_TUNING_SWITCHES}
    prepared: list[str] = []
    for index, word in enumerate(argv):
        if word == "--":
            return [*prepared, *argv[index:]]
        if not word.startswith("--"):
            prepared.append(word)
            continue
        name, equals, value = word[2:].partition("=")
        name = name.replace("-", "_")
        if name not in known:
            hint = "".join(
                f"; did you mean --{n}?" for n in difflib.get_close_matches(name, known, 1)
            )
            diagnose(f"asyncrt: warning: ignoring the unknown flag --{name}{hint}")
        elif name in switches and not equals:
            has_value = "".join(argv[index + 1 : index + 2]).lower() in ("true", "false")
            prepared.append(f"--{name}" if has_value else f"--{name}=true")
        else:
            prepared.append(f"--{name}{equals}{value}")
    return prepared


def main(args: argparse.Namespace) -> int:
    if args.use_alts_credentials:
        raise UsageError("--use_alts_credentials is not supported: use --tls_cert and --tls_key")
    is_worker = args.worker_channel is not None
    ignored = [f"--{name}" for name in sorted(_TUNING_FLAGS) if getattr(args, name) is not None]
    if ignored:
        diagnose(f"asyncrt: note: these only tune TensorFlow, and do nothing: {' '.join(ignored)}")
    try:
        from asyncrt.serve import process
        from asyncrt.serve.network.ports import reserved
        from asyncrt.serve.service import Service
        from asyncrt.serve.workers import Supervisor
    except ModuleNotFoundError:
        raise UsageError(needs_extra("asyncrt serve", "serve")) from None
    for module in args.kernels:
        import_user_module(module)
    _log_to_stderr(is_worker)
    _allow_many_connections()
    try:
        settings, listening = _read_settings(args)
        service = Service(args.program, settings)
    except ValueError as error:
        raise error if hasattr(error, "file") else UsageError(error) from None

    _keep_pauses_short()
    work: Coroutine[Any, Any, None]
    with contextlib.nullcontext() if is_worker else reserved(listening):
        if is_worker:
            work = process.serve_as_worker(service, listening, args.worker_channel)
        elif listening.workers == 1:
            work = process.serve_alone(service, listening, _say)
        else:
            command = _worker_command(args)
            work = Supervisor(command, listening.workers, settings, service.configs).run(_say)
        with contextlib.suppress(Terminated):
            run_loop(work, clean_up_seconds=settings.drain_seconds + _CLOSING_SECONDS)
    return DONE


def _read_settings(args: argparse.Namespace) -> tuple[Settings, Listening]:
    given = {name: getattr(args, name) for name in _FIELDS}
    if args.program is None:
        given |= _from_environment(args)
    chosen = [{f.name: given[f.name] for f in dataclasses.fields(k)} for k in (Settings, Listening)]
    return Settings(**chosen[0]), Listening(**chosen[1])


def _from_environment(args: argparse.Namespace) -> dict[str, str]:
    """Do what the entry script of TensorFlow Serving's image does. The flags override it."""
    name, base = os.environ.get("MODEL_NAME"), os.environ.get("MODEL_BASE_PATH")
    if not (name or base or (os.path.isdir("/models/model") and not args.model_base_path)):
        return {}
    name, base = name or "model", base or "/models"
    return {
        "model_name": args.model_name or name,
        "model_base_path": args.model_base_path or f"{base}/{name}",
    }


def _worker_command(args: argparse.Namespace) -> list[str]:
    flags = [f"--{name}={getattr(args, name)}" for name in _FIELDS]
    flags += [f"--kernels={module}" for module in args.kernels]
    path = [] if args.program is None else [os.path.abspath(args.program)]
    return [sys.executable, "-P", "-m", "asyncrt", "serve", *path, *flags, "--worker_channel"]


def _keep_pauses_short() -> None:
    """These settings cover the whole process, so `ModelServer` leaves them to its service."""
    # What is loaded by now lasts as long as the process. Collections need not go through it.
    gc.freeze()
    # A full collection stops every request, and each large load would otherwise set one off.
    gc.set_threshold(*gc.get_threshold()[:2], _COLLECTIONS_PER_FULL_ONE)
    # A request gives up the GIL several times, and each time may wait this long to get it back.
    sys.setswitchinterval(_SWITCH_SECONDS)


def _allow_many_connections() -> None:
    """Each takes a file descriptor, and a process usually starts with a limit of 1,024."""
    if sys.platform == "linux":
        import resource

        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _log_to_stderr(is_worker: bool) -> None:
    handler = logging.StreamHandler()
    who = " [%(process)d]" if is_worker else ""
    handler.setFormatter(logging.Formatter(f"%(asctime)s{who} %(levelname)s %(message)s"))
    logger = logging.getLogger("asyncrt.serve")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)


def _say(text: str) -> None:
    print(text, flush=True)
