"""Read an OpenAPI or Swagger file, as JSON or YAML."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from tapedeck.errors import FileError

_ORIGIN = re.compile(r"\A(?:[^/]*:)?//[^/]*")
_JSON_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "int", "float", "merge")}


class _Loader(yaml.SafeLoader):
    """OpenAPI asks for YAML 1.2 and string keys: `on` and `2026-03-01` are text, and so is the key `200`."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


_Loader.yaml_implicit_resolvers = {
    first: [each for each in resolvers if each[0] in _JSON_TAGS]
    for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile(r"(?i:true|false)$"), "tTfF")


def load_openapi(path: Path) -> dict[str, Any]:
    """The document as plain data. Its `paths` is a mapping. References are not followed."""
    document = _parse_file(path)
    if not isinstance(document, dict) or not ("openapi" in document or "swagger" in document):
        raise FileError(f"{path}: this is not an OpenAPI file", 'it needs "openapi" or "swagger" at its top level')
    if not isinstance(document.get("paths"), dict):
        raise FileError(f'{path}: there is no "paths" table', "give the file that describes the service's routes")
    return document


def base_paths(document: dict[str, Any]) -> list[str]:
    """The prefixes of the document's paths, such as `/api/v1`. The empty string means no prefix."""
    servers = document.get("servers")
    listed = [each for each in servers if isinstance(each, dict)] if isinstance(servers, list) else []
    urls = [_server_url(server) for server in listed] or [str(document.get("basePath") or "")]
    return list(dict.fromkeys(f"/{unquote(_ORIGIN.sub('', url)).strip('/')}".rstrip("/") for url in urls))


def path_templates(document: dict[str, Any]) -> list[str]:
    """Every path of the document, under each of its base paths."""
    return [base + path for base in base_paths(document) for path in document["paths"] if path.startswith("/")]


def _server_url(server: dict[str, Any]) -> str:
    """The URL of a server, with each variable replaced by its default."""
    url, variables = str(server.get("url") or ""), server.get("variables")
    for name, variable in variables.items() if isinstance(variables, dict) else ():
        if isinstance(variable, dict):
            url = url.replace(f"{{{name}}}", str(variable.get("default", "")))
    return url


def _parse_file(path: Path) -> Any:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return json.loads(text) if text.lstrip().startswith("{") else yaml.load(text, _Loader)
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
