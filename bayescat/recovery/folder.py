"""A study's finished fits on disk, as one JSON file each. Reading them runs no code."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from bayescat.errors import InputError
from bayescat.files import prepare_folder, replacing
from bayescat.modelling.description import from_format_1, has_same_settings

type Record = dict[str, Any]

FORMAT_VERSION = 2
DESCRIPTION, FITS = "study.json", "study-fits"

_MODELS = "models", "simulating models"
_CHANGE_NO_RESULT = "format", "bayescat version", "names", "populations"
# What a description meant before it had these keys.
_UNSTATED: dict[str, Any] = {
    "format": 1,
    "sampler": 1,
    "sample sizes": None,
    "subject effects by level": False,
}
_UNSTATED["fewest draws"] = 500


class Folder:
    """The fits in a folder that holds a study's description."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        content = json.dumps(json.loads((self.path / DESCRIPTION).read_bytes()), indent=1)
        self._mark = sha256(content.encode()).hexdigest()

    @classmethod
    def claim(cls, path: str | Path, description: Mapping[str, Any]) -> Folder:
        """Start or resume the study that `description` sets apart from all others."""
        content = json.dumps({"format": FORMAT_VERSION, **description}, indent=1)
        if (earlier := described_in(path)) is None:
            with replacing(prepare_folder(path) / DESCRIPTION) as scratch:
                scratch.write_text(content)
        elif earlier["sampler"] != description["sampler"]:
            raise InputError(
                f"{path} holds a study by bayescat {earlier['bayescat version']}, whose sampler "
                "gave other draws, so it cannot be extended. Open it with bc.load, or run the "
                "study again in another folder."
            )
        elif differences := _differences(earlier, json.loads(content)):
            raise InputError(
                f"{path} holds another study, which differs in its {', '.join(differences)}. "
                "A study is never overwritten: choose another folder, or delete this one."
            )
        prepare_folder(Path(path, FITS))
        return cls(path)

    def read(self, name: str) -> Record | None:
        """A finished fit; None if it is absent, damaged, or copied in from another study."""
        try:
            content = json.loads(self._file(name).read_bytes())
            return content["fit"] if content["study"] == self._mark else None
        except FileNotFoundError, ValueError, KeyError, TypeError:
            return None

    def write(self, name: str, record: Record) -> None:
        with replacing(self._file(name)) as scratch:
            scratch.write_text(json.dumps({"study": self._mark, "fit": record}))

    def _file(self, name: str) -> Path:
        return self.path / FITS / f"{name}.json"


def n_studies_in(path: str | Path) -> int:
    """The number of the last experiment that a folder has a fit of."""
    numbers = (file.name.partition("-")[0] for file in Path(path, FITS).expanduser().glob("*.json"))
    return max((int(number) for number in numbers if number.isdecimal()), default=0)


def described_in(path: str | Path) -> dict[str, Any] | None:
    """The description of the study that a folder holds, or None if it holds none."""
    path = Path(path).expanduser()
    if not (path / DESCRIPTION).exists() and not any((path / FITS).glob("*.json")):
        return None
    try:
        description = json.loads((path / DESCRIPTION).read_bytes())
        description = _UNSTATED | description | {"seed": int(description["seed"])}
        if description["format"] == 1:
            description |= {key: [*map(from_format_1, description[key])] for key in _MODELS}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} holds another study, or its {DESCRIPTION} is missing or damaged. Choose "
            "another folder."
        ) from error
    if description["format"] > FORMAT_VERSION:
        raise InputError(f"{path} holds a study by a newer bayescat. Upgrade bayescat.")
    return description


def _differences(earlier: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    def agree(key: str) -> bool:
        old, new = earlier[key], current[key]
        if key in _MODELS:
            return len(old) == len(new) and all(map(has_same_settings, old, new, strict=True))
        return key in _CHANGE_NO_RESULT or old == new

    return [key for key in current if key in earlier and not agree(key)]
