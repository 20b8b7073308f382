"""A study's finished fits on disk, as one JSON file each. Reading them runs no code."""

import json
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from bayescat.errors import InputError
from bayescat.files import prepare_folder, replacing

type Record = dict[str, Any]

DESCRIPTION, FITS = "study.json", "study-fits"


class Folder:
    """Claims a folder for the study that `description` sets apart from all others."""

    def __init__(self, path: str | Path, description: Mapping[str, Any]) -> None:
        self.path, content = Path(path).expanduser(), json.dumps(description, indent=1)
        self._mark = sha256(content.encode()).hexdigest()
        if (earlier := described_in(path)) is None:
            with replacing(prepare_folder(path) / DESCRIPTION) as scratch:
                scratch.write_text(content)
        elif differences := [k for k, x in json.loads(content).items() if earlier.get(k) != x]:
            raise InputError(
                f"{path} holds another study, which differs in its {', '.join(differences)}. "
                "A study is never overwritten: choose another folder, or delete this one."
            )
        prepare_folder(self.path / FITS)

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
        return description | {"seed": int(description["seed"])}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} holds another study, or its {DESCRIPTION} is missing or damaged. Choose "
            "another folder."
        ) from error
