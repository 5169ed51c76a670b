"""Read an OpenAPI or Swagger file, as JSON or YAML."""

import json
import re
from itertools import product
from pathlib import Path
from posixpath import normpath
from typing import Any
from urllib.parse import unquote

import yaml

from tapedeck.errors import FileError

_ORIGIN = re.compile(r"\A(?:[^/]*:)?//[^/]*")
_MOST_URLS = 1000  # for each server, since the values of its variables multiply
_TAG = "tag:yaml.org,2002:"
_CORE_SCHEMA = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9]+|0o[0-7]+|0x[0-9a-fA-F]+",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)",
    "merge": r"<<",
}
"""The plain scalars that are not text in YAML 1.2 (section 10.3.2), and the merge key."""


class _Loader(yaml.SafeLoader):
    """Loads YAML 1.2 with string keys, as OpenAPI asks: `on`, `10:30`, `2026-03-01` and the key `200` are text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {self.construct_scalar(key): self.construct_object(value, deep) for key, value in node.value}

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        if node.value.startswith(("0o", "0x")):
            return int(node.value, base=0)
        return int(node.value)


_Loader.yaml_implicit_resolvers = {
    None: [(_TAG + name, re.compile(rf"(?:{pattern})\Z")) for name, pattern in _CORE_SCHEMA.items()]
}
_Loader.add_constructor(_TAG + "int", _Loader.construct_integer)


def load_openapi(path: Path) -> dict[str, Any]:
    """The document as plain data. Its `paths` is a mapping. References are not followed."""
    document = _parse_file(path)
    if not isinstance(document, dict) or not ("openapi" in document or "swagger" in document):
        raise FileError(f"{path}: this is not an OpenAPI file", 'it needs "openapi" or "swagger" at its top level')
    if not isinstance(document.get("paths"), dict):
        raise FileError(f'{path}: there is no "paths" table', "give the file that describes the service's routes")
    return document


def base_paths(*parts: Any) -> list[str]:
    """The prefixes of an operation's path, such as `/api/v1`, from the first of the parts that lists servers.

    The parts are the operation, its path item and the document. The empty string means no prefix.
    """
    urls = []
    for server in _first_servers(parts):
        if isinstance(server, dict):
            urls += _server_urls(server)
    if not urls:
        document = parts[-1]
        urls.append(str(document.get("basePath") or ""))
    return list(dict.fromkeys(_path_of(url) for url in urls))


def _first_servers(parts: tuple[Any, ...]) -> list[Any]:
    for part in parts:
        if isinstance(part, dict) and (servers := part.get("servers")):
            return servers if isinstance(servers, list) else []
    return []


def _path_of(url: str) -> str:
    """The normal form of a URL's path, with no slash at its end."""
    path = unquote(_ORIGIN.sub("", url))
    return normpath("/" + path.lstrip("/")).rstrip("/")


def path_templates(document: dict[str, Any]) -> list[str]:
    """Every path of the document, under each of its base paths."""
    templates = []
    for path, item in document["paths"].items():
        if not path.startswith("/"):
            continue
        bases = base_paths(item, document)
        if isinstance(item, dict):
            for operation in item.values():
                bases += base_paths(operation, item, document)
        templates += [base + path for base in bases]
    return list(dict.fromkeys(templates))


def _server_urls(server: dict[str, Any]) -> list[str]:
    """Expand a server's URL for each value of its variables. A path variable without an enum also stays as `{name}`."""
    template = str(server.get("url") or "")
    urls = [template]
    variables = server.get("variables")
    if not isinstance(variables, dict):
        return urls
    _, _, path = _ORIGIN.sub("", template).partition("/")
    for name, variable in variables.items():
        if not isinstance(variable, dict):
            continue
        slot = f"{{{name}}}"
        values = [variable.get("default", "")]
        if isinstance(variable.get("enum"), list):
            values += variable["enum"]
        elif slot in path:
            values.append(slot)
        urls = _fill_slot(urls, slot, values)
    return urls


def _fill_slot(urls: list[str], slot: str, values: list[Any]) -> list[str]:
    filled = dict.fromkeys(url.replace(slot, str(value)) for url, value in product(urls, values))
    return list(filled)[:_MOST_URLS]


def _parse_file(path: Path) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig")
        if re.match(r'\s*\{\s*"', text):
            return json.loads(text)
        return yaml.load(text, _Loader)
    except OSError as error:
        raise FileError(f"{path}: {error.strerror}", "give an OpenAPI file, as JSON or YAML") from None
    except UnicodeDecodeError:
        raise FileError(f"{path}: the file is not UTF-8", "save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise FileError(f"{path}:{error.lineno}: {error.msg}", "this is not valid JSON") from None
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise FileError(f"{path}{line}: {error.problem}", "this is not valid YAML") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise FileError(f"{path}: this cannot be read as JSON or YAML", "give an OpenAPI file") from None
