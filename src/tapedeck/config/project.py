"""The folders in which a project's own files are looked for."""

from pathlib import Path


def project_folders() -> list[Path]:
    """The current folder and its parents up to the repository root. Outside a repository, only the current one."""
    folders = [Path.cwd(), *Path.cwd().parents]
    root = next((depth for depth, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    return folders[: root + 1]
