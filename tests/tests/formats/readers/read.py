"""Reads texts as apps do. `run` describes the input and the output."""

import base64
import configparser
import io
import json
import math
import sys
import tomllib
import warnings
from typing import Any, Callable

import dotenv
import ruamel.yaml
import yaml


def untagged(loader: Any, node: Any) -> Any:
    """Reads a node with an application's own tag as if it had none."""
    if node.id == "mapping":
        return loader.construct_mapping(node, deep=True)
    return loader.construct_sequence(node, deep=True) if node.id == "sequence" else node.value


def yaml_1_2(text: str) -> Any:
    return list(ruamel.yaml.YAML(typ="safe", pure=True).load_all(text))


def as_file(text: str) -> io.StringIO:
    """Translates line ends, as `open` does."""
    return io.StringIO(text, newline=None)


def ini(text: str) -> Any:
    parser = configparser.ConfigParser(interpolation=None, allow_no_value=True)
    parser.read_file(as_file(text))
    return {name: dict(parser[name]) for name in parser.sections()}


READERS: dict[str, Callable[[str], Any]] = {
    "pyyaml": lambda text: list(yaml.safe_load_all(text)),
    "ruamel": yaml_1_2,
    "python-json": json.loads,
    "tomllib": tomllib.loads,
    "configparser": ini,
    "python-dotenv": lambda text: dotenv.dotenv_values(stream=as_file(text)),
}


def as_json(value: Any) -> Any:
    """What JSON cannot hold exactly becomes its Python spelling."""
    if isinstance(value, dict):
        return {as_json(key) if isinstance(key, str) else repr(key): as_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [as_json(item) for item in value]
    if isinstance(value, set):
        return as_json(dict.fromkeys(value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, float) and math.isfinite(value) or isinstance(value, int) and abs(value) < 2**63:
        return value
    return None if value is None else repr(value)


def read(reader: Callable[[str], Any], line: str) -> Any:
    try:
        return as_json(reader(base64.b64decode(line).decode()))
    except Exception:  # Each reader refuses in its own way.
        return None


warnings.simplefilter("ignore")
yaml.SafeLoader.add_constructor(None, untagged)
ruamel.yaml.SafeConstructor.add_constructor(None, untagged)
for encoded in sys.stdin:
    print(json.dumps(read(READERS[sys.argv[1]], encoded)))
