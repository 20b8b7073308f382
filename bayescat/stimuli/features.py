"""Features of a folder of images, at several depths of a pretrained network."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console
from rich.progress import track

from bayescat.errors import InputError, check_whole
from bayescat.stimuli.images import check_images, find_images, read_image

DEFAULT_MODEL = "timm/vgg16.tv_in1k"


def extract_features(
    folder: str | Path,
    *,
    model: str | Path = DEFAULT_MODEL,
    layers: Mapping[str, str] | None = None,
    crop: bool = False,
    background: str = "white",
    batch_size: int = 16,
    device: str | None = None,
    progress: bool = True,
) -> dict[str, pd.DataFrame]:
    """Describe each image by the mean activity of each channel in a network's layers.

    The defaults follow Ehrlich and Collins, "Reinforcement learning over complex naturalistic
    scenes": VGG-16's pooling layers 1, 3 and 5 as `low`, `medium` and `high`.

    Parameters
    ----------
    folder
        Searched with its subfolders. Hidden files and files that are not images are passed over.
    model
        A timm model's name on huggingface.co, or a folder that holds a copy of one.
    layers
        The layer for each level, such as ``{"low": "layer1", "high": "layer4"}``.
        Needed for any model but VGG-16.
    crop
        By default the network sees the whole image, as participants do, resized to its input.
        True gives it the central crop that its accuracy was published for.
    background
        The colour behind transparent pixels. Use that of the experiment's screen.
    batch_size
        Images in memory at a time.
    device
        Such as ``"cpu"`` or ``"cuda:1"``. By default a GPU if there is one.
    progress
        Whether to show a progress bar.

    Returns
    -------
    dict of DataFrame
        A table for each level, ready for `read_trials` and `make_categories`: `stimulus`, the
        file's path from `folder`, then a column for each channel.

    Examples
    --------
    >>> features = extract_features("photos")  # doctest: +SKIP
    >>> data = bc.read_trials("trials.csv", features=features)  # doctest: +SKIP
    """
    if not (find_spec("torch") and find_spec("timm")):
        raise InputError(
            "Image features need torch and timm, which are optional because they can take over "
            '5 GB. In your clone of bayescat, run: pip install ".[stimuli]"'
        )
    check_whole("batch_size", batch_size, least=1)
    stimuli = find_images(folder := Path(folder).expanduser())
    paths = [Path(folder, stimulus) for stimulus in stimuli]
    check_images(paths, background)

    from bayescat.stimuli.network import Network

    network = Network(model, layers, crop=crop, device=device)
    # Decoding at twice the input's size is quick, and leaves the last step to a proper filter.
    read = partial(read_image, background=background, at_least=2 * network.side)
    values: dict[str, np.ndarray] = {}
    starts = range(0, len(paths), batch_size)
    label = f"Features of {len(paths):,} images"
    with ThreadPoolExecutor(4) as pool:
        for start in track(starts, label, console=Console(stderr=True), disable=not progress):
            rows = slice(start, start + batch_size)
            for level, means in network.channel_means(list(pool.map(read, paths[rows]))).items():
                if level not in values:
                    values[level] = np.empty((len(paths), means.shape[1]), np.float32)
                values[level][rows] = means
    return {level: _table(level, stimuli, array) for level, array in values.items()}


def _table(level: str, stimuli: list[str], values: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(values).add_prefix(f"{level}_")
    table.insert(0, "stimulus", stimuli)
    return table
