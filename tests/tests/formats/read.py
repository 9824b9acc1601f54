"""Reads texts as apps do. Takes a JSON list of [reader, text], and prints what each means, or null."""

import base64
import configparser
import json
import math
import sys
import tomllib
import warnings
from typing import Any, Callable

import ruamel.yaml
import yaml


def untagged(loader: Any, node: Any) -> Any:
    """Reads a node with an application's own tag as if it had none."""
    if node.id == "mapping":
        return loader.construct_mapping(node, deep=True)
    return loader.construct_sequence(node, deep=True) if node.id == "sequence" else node.value


def yaml_1_2(text: str) -> Any:
    return list(ruamel.yaml.YAML(typ="safe", pure=True).load_all(text))


def ini(text: str) -> Any:
    parser = configparser.ConfigParser(interpolation=None, allow_no_value=True)
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


READERS: dict[str, Callable[[str], Any]] = {
    "yaml-1.1": lambda text: list(yaml.safe_load_all(text)),
    "yaml-1.2": yaml_1_2,
    "json": json.loads,
    "toml": tomllib.loads,
    "ini": ini,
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


def read(reader: str, text: str) -> Any:
    try:
        return as_json(READERS[reader](text))
    except Exception:  # Each reader refuses in its own way.
        return None


warnings.simplefilter("ignore")
yaml.SafeLoader.add_constructor(None, untagged)
ruamel.yaml.SafeConstructor.add_constructor(None, untagged)
json.dump([read(reader, text) for reader, text in json.load(sys.stdin)], sys.stdout)
