"""A study's file: JSON Lines, with the settings first and then one finished repetition a line."""

import json
import os
from pathlib import Path
from typing import Any

from twophase.checks import listing
from twophase.files import write_atomically

FORMAT, VERSION = "twophase-study", 1
COLUMNS = ("classifier", "method", "auc", "brier", "mean_risk", "slope", "seconds")


def read_store(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The settings and the repetitions. A last line that a kill cut short is ignored."""
    header, *lines = path.read_bytes().split(b"\n")
    try:
        first = json.loads(header)
    except ValueError:
        first = None
    if not (isinstance(first, dict) and first.get("format") == FORMAT):
        raise ValueError(f"{path} is not a study file. Choose another path.")
    if first["version"] != VERSION:
        raise ValueError(f"{path} has format version {first['version']}. Upgrade twophase.")
    repetitions = {}
    for number, line in enumerate(lines[:-1], 2):
        try:
            record = json.loads(line)
            repetitions[record["population"], record["repetition"]] = record
        except (ValueError, KeyError):
            raise ValueError(
                f"Line {number} of {path} is damaged. Delete it, and that repetition is run again."
            ) from None
    return first["settings"], list(repetitions.values())


def open_store(path: Path, settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Start a file, or check that it has these settings. Returns what it already holds."""
    if not path.exists() or not path.stat().st_size:
        path.parent.mkdir(parents=True, exist_ok=True)
        header = {"format": FORMAT, "version": VERSION, "columns": COLUMNS, "settings": settings}
        write_atomically(path, json.dumps(header) + "\n")
    stored, repetitions = read_store(path)
    wanted = json.loads(json.dumps(settings))
    if differing := [k for k in wanted if stored.get(k) != wanted[k]]:
        changes = (f"{k} was {stored.get(k)} and is now {wanted[k]}" for k in differing)
        raise ValueError(
            f"{path} was run with other settings: {listing(changes, quote=False)}. Resume it with "
            "the same ones, or choose another path."
        )
    content = path.read_bytes()
    if not content.endswith(b"\n"):
        os.truncate(path, content.rfind(b"\n") + 1)
    return repetitions


def append(path: Path, repetition: dict[str, Any]) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(repetition, separators=(",", ":"), allow_nan=False) + "\n")
        file.flush()
        os.fsync(file.fileno())
