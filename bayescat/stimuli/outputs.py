"""Keeping new results from replacing, or mixing with, earlier ones."""

import re
from pathlib import Path

from bayescat.data.labels import listed
from bayescat.errors import InputError
from bayescat.files import prepare_folder

EXPERIMENT = r"(assignment|measures|trial_list(_\d+)?)\.csv|contact_sheet\.png|shown/\d+\.png"


def claim_folder(folder: Path, outputs: str, *, overwrite: bool) -> list[Path]:
    """Prove that `folder` can be written, and return the files there that match `outputs`."""
    prepare_folder(folder)
    names = [
        path.relative_to(folder).as_posix() for path in [*folder.glob("*"), *folder.glob("*/*")]
    ]
    earlier = sorted(name for name in names if re.fullmatch(outputs, name))
    if earlier and not overwrite:
        raise InputError(
            f"{folder} already holds {listed(earlier, 3)}. Choose another folder, or replace "
            "what is there with overwrite=True (--overwrite)."
        )
    return [folder / name for name in earlier]


def claim_experiment_folder(
    folder: Path, images: str | Path | None, *, overwrite: bool
) -> list[Path]:
    """As `claim_folder`, for a set of categories made from the folder `images`."""
    if images is not None and (folder / "shown").resolve().is_relative_to(
        Path(images).expanduser().resolve()
    ):
        raise InputError(
            f"Saving in {folder} would put copies among the images in {images}, where they would "
            "be taken for stimuli. Choose a folder outside it."
        )
    return claim_folder(folder, EXPERIMENT, overwrite=overwrite)
