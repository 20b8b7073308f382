"""A finished set of categories, and the experiment's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bayescat.errors import InputError, check_whole
from bayescat.files import prepare_folder, replacing, write_csv
from bayescat.plotting import Figure
from bayescat.stimuli.images import check_images, locate_images, read_image
from bayescat.stimuli.outputs import claim_experiment_folder
from bayescat.stimuli.sheet import contact_sheet
from bayescat.stimuli.trial_list import KEYS, trial_list

SIDES = ("A", "B")
LONGEST_SIDE = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Categories:
    """Pairs of image categories, from `make_categories`.

    Attributes
    ----------
    assignment
        A row for each image used: `stimulus`, `pair`, `level`, `category` (A or B) and `role`
        (trial or example).
    measures
        A row for each `pair` at each level (`measured_at`): `within_a`, `within_b`, `between` and
        `separation`, over all of the pair's images. The mean distance in the folder is 1.
        `misplaced` counts the images that are on average nearer to the other category.
    images
        The folder of images, if it was given.
    seed
        That of the search and the trial lists.
    """

    assignment: pd.DataFrame
    measures: pd.DataFrame
    images: Path | None
    seed: int

    def __repr__(self) -> str:
        return (
            f"{len(self.assignment):,} images in pairs of categories, with these separations:\n"
            f"{self.separations().to_string(float_format='{:.3f}'.format)}"
        )

    def separations(self) -> pd.DataFrame:
        """Each pair's separation, with a column for each level."""
        wide = self.measures.pivot(
            index=["pair", "level"], columns="measured_at", values="separation"
        )
        return wide[self.measures["measured_at"].unique()]

    def trial_list(self, number: int = 1, *, keys: Sequence[str] = KEYS) -> pd.DataFrame:
        """One participant's blocks, a row for each image shown.

        Parameters
        ----------
        number
            Each number has its own order of blocks and trials, and its own paying keys. Odd and
            even numbers differ in which of a level's pairs starts with its examples.
        keys
            The response keys. In each block one pays for each category.
        """
        check_whole("number", number, least=1)
        return trial_list(self.assignment, number, keys, self.seed)

    def contact_sheet(self, *, background: str = "white") -> Figure:
        """Every image by pair and category, with `background` behind transparent pixels."""
        return contact_sheet(self.assignment, self.separations(), self._files(), background)

    def save(
        self,
        folder: str | Path,
        *,
        n_lists: int = 1,
        keys: Sequence[str] = KEYS,
        background: str = "white",
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the tables and, if `images` was given, the contact sheet and images to show.

        Parameters
        ----------
        folder
            Gets assignment.csv, measures.csv, trial_list.csv, contact_sheet.png and shown/.
        n_lists
            More than one gives trial_list_1.csv, trial_list_2.csv and so on.
        keys, background
            As in `trial_list` and `contact_sheet`.
        overwrite
            Whether to replace an earlier set in this folder, all of its trial lists included.

        Returns
        -------
        list of Path
            What was written.
        """
        check_whole("n_lists", n_lists, least=1)
        folder = Path(folder).expanduser()
        earlier = claim_experiment_folder(folder, self.images, overwrite=overwrite)
        tables = {"assignment.csv": self.assignment, "measures.csv": self.measures}
        for number in range(1, n_lists + 1):
            name = "trial_list.csv" if n_lists == 1 else f"trial_list_{number}.csv"
            tables[name] = self.trial_list(number, keys=keys)
        if self.images is not None:
            check_images(list(self._files().values()), background)

        # An old list beside new images would run, and show the wrong ones.
        for path in earlier:
            path.unlink()
        pictures = []
        if self.images is not None:
            copies = self._save_copies(folder, background)
            for name in tables.keys() - {"measures.csv"}:
                tables[name] = tables[name].assign(image_file=tables[name]["stimulus"].map(copies))
            with replacing(folder / "contact_sheet.png") as scratch:
                self.contact_sheet(background=background).savefig(scratch, dpi=100)
            pictures = [folder / "contact_sheet.png", folder / "shown"]
        for name, table in tables.items():
            write_csv(table, folder / name, index=False)
        return [*(folder / name for name in tables), *pictures]

    def _save_copies(self, folder: Path, background: str) -> dict[str, str]:
        """Plain upright copies, so that any program shows the image that the network was given."""
        prepare_folder(folder / "shown")
        # Numbered in the order of their ids, so that a file's name does not give away its category.
        files = self._files()
        copies = {
            stimulus: f"shown/{i:04}.png" for i, stimulus in enumerate(sorted(files), start=1)
        }
        for stimulus, copy in copies.items():
            image = read_image(files[stimulus], background=background, at_least=LONGEST_SIDE)
            image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
            with replacing(folder / copy) as scratch:
                image.save(scratch)
        return copies

    def _files(self) -> dict[str, Path]:
        if self.images is None:
            raise InputError(
                "This needs the images. Pass their folder: make_categories(images=...)"
            )
        return locate_images(self.images, self.assignment["stimulus"])
