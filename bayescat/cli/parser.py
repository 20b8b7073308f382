"""The commands and their flags. One that is left out is None, and the library decides."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bayescat.registry import MODELS

TASKS = {
    "set-size": "SetSizeTask",
    "scene": "SceneTask",
    "gaze": "GazeTask",
    "category": "CategoryTask",
    "dimensions": "DimensionsTask",
    "bandit": "BanditTask",
    "decks": "DeckTask",
    "iowa": "IowaTask",
    "selection": "SelectionTask",
    "go-no-go": "GoNoGoTask",
    "two-step": "TwoStepTask",
}
MANY: dict[str, Any] = {"nargs": "+", "action": "extend"}


def parse(argv: Sequence[str]) -> Namespace:
    parser = ArgumentParser(
        prog="bayescat",
        description="Hierarchical Bayesian models of how people learn categories from reward.",
        epilog="Start with: bayescat demo. For a command's flags: bayescat COMMAND --help.",
        suggest_on_error=True,
    )
    parser.add_argument("--version", action="version", version=version("bayescat"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, (run, purpose, add_flags, needs) in COMMANDS.items():
        # argparse's own usage puts the files last, where a flag that takes a list would eat them.
        usage = f"bayescat {name} {needs}[flags]"
        command = commands.add_parser(
            name, help=purpose, description=purpose, usage=usage, suggest_on_error=True
        )
        command.set_defaults(run=run)
        add_flags(command)
    # argparse takes -1 for a value, but -1,999 for a flag unless it holds a space.
    words = [f"{word} " if re.match(r"-[\d.]+,", word) else word for word in argv]
    return parser.parse_args(words or ["--help"])


def reading_flags(args: Namespace) -> list[str]:
    """The flags for reading trials that were typed."""
    _reading(parser := ArgumentParser())
    return [name for name, x in vars(parser.parse_args([])).items() if getattr(args, name) != x]


def _demo(parser: ArgumentParser) -> None:
    _output(parser, "a folder (default: bayescat-demo)", default="bayescat-demo")
    _sampling(parser)
    parser.set_defaults(seed=1, sampler=None)


def _check(parser: ArgumentParser) -> None:
    parser.add_argument("trials", nargs="+", metavar="TRIALS", help="CSV, xlsx or Parquet files")
    _reading(parser)


def _fit(parser: ArgumentParser, out: str = "a folder, or a file that ends in .nc") -> None:
    _models(parser)
    _output(parser, out)
    _sampling(parser)
    parser.add_argument("--sampler", choices=["default", "nuts"], help="nuts is a slow cross-check")
    _check(parser)


def _compare(parser: ArgumentParser) -> None:
    _fit(parser, "a folder")
    _criterion(parser)
    parser.add_argument("--part", help="such as choice or gaze (default: all that are shared)")


def _report(parser: ArgumentParser) -> None:
    parser.add_argument("fits", nargs="+", type=Path, metavar="FITS", help=".nc files, or folders")
    _output(parser, "the page (default: report.html)", default="report.html")
    _criterion(parser)
    add = parser.add_argument
    add("--by", **MANY, metavar="COLUMN", help="what to split scores and learning curves by")
    add("--no-random-effects", dest="random_effects", action="store_false", help="skip selection")
    add("--title", help="the page's heading")
    _task_rules(add)
    add("--model-file", **MANY, type=Path, metavar="FILE.py", help="where your own models are")


def _recover(parser: ArgumentParser) -> None:
    _models(parser)
    _output(parser, "a folder for the results, from which a stopped study resumes", default=None)
    _sampling(parser)
    add = parser.add_argument_group("the study").add_argument
    add("trials", nargs="*", metavar="TRIALS", help="files whose design is replayed")
    add("--task", choices=TASKS, help="or else a task to simulate")
    add("--design", **MANY, metavar="NAME=VALUE", help="the task's options, as in n_trials=80")
    sizes = "subjects in each study; a list, as in 20,40,80, gives power against sample size"
    add(
        "--n-subjects",
        type=lambda text: [*map(_whole(1), text.split(","))],
        metavar="N",
        help=sizes,
    )
    add("--n-studies", "--studies", type=_whole(1), metavar="N", help="studies to simulate and fit")
    effect = 'for an effect, "decay=Population({control: 0.1, patient: 0.2}, 0.7, by=group)"'
    add(
        "--truth",
        **MANY,
        metavar="NAME=VALUE",
        help=f"a number, or Population(MEDIAN, SD); {effect}",
    )
    _task_rules(add)
    _criterion(parser)
    _reading(parser)


def _features(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, metavar="IMAGES", help="a folder, searched with its subfolders")
    _output(parser, "a folder, for a CSV file a level")
    add("--model", help="a timm model on huggingface.co, or a folder with one (default: VGG-16)")
    add("--layers", **MANY, metavar="LEVEL=LAYER", help="needed for any model but VGG-16")
    add("--crop", action="store_true", help="show the network the centre, not the whole image")
    add("--background", metavar="COLOUR", help="the colour behind transparent pixels")
    add("--batch-size", type=_whole(1), metavar="N", help="images in memory at a time")
    add("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    _progress(add)


def _categories(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("features", nargs="+", metavar="FEATURES", help="a folder of features, or LEVEL=FILE ...")
    _output(parser, "a folder")
    add("--images", type=Path, metavar="DIR", help="the images, for a contact sheet and copies")
    for flag, meaning in {
        "--pairs-per-level": "pairs of categories at each level; each becomes a block",
        "--n-trials": "images in each category, for trials",
        "--n-examples": "images in each category, to show beforehand",
        "--n-lists": "trial lists, each in an order of its own",
        "--attempts": "fresh starts of the search",
        "--seed": "fixes the categories and the trial lists",
    }.items():
        add(flag, type=int, metavar="N", help=meaning)
    for flag, meaning in {
        "--min-separation": "the least separation of a pair at its own level",
        "--max-other-separation": "the most at any other level",
        "--tolerance": "the proportion by which pairs may differ",
    }.items():
        add(flag, type=float, metavar="X", help=meaning)
    add("--accept-closest", action="store_true", help="warn, not stop, if those cannot be met")
    add("--keys", **MANY, metavar="KEY", help="the response keys")
    add("--background", metavar="COLOUR", help="the colour behind transparent pixels")


def _reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the trials").add_argument
    add("--columns", **MANY, metavar="OURS=YOURS", help="as in action=key subject=file")
    add("--only", **MANY, metavar="COLUMN=VALUE", help="read just these rows, as in phase=learn")
    afresh = "learning starts afresh where these change; give none if it never does"
    add("--reset", nargs="*", metavar="COLUMN", help=afresh)
    add("--options", nargs="*", metavar="COLUMN", help="the columns of the actions on offer")
    add("--option-features", metavar="FILE", help="a table of each option's dimensions")
    add("--feedback", choices=["reward", "corrective"], help="whether the answer was shown")
    add("--features", **MANY, metavar="F", help="columns (f1,f2), a file, or LEVEL=FILE ...")
    add("--no-scale-features", dest="scale_features", action="store_false", help="use them as is")
    add("--fixations", nargs="+", metavar="FILE", help="a table of looks at features")
    add("--subjects", nargs="+", metavar="FILE", help="a table of covariates by subject")
    add("--actions", **MANY, metavar="KEY", help="the valid actions")
    add("--missing", **MANY, metavar="CODE", help="the codes for a miss, as in -1 None")
    add("--gaps", choices=["ignore", "missed"], help="what a gap in the trial numbers means")
    add("--reward-range", nargs="+", metavar=("LOW", "HIGH"), help="the rewards that become 0, 1")
    add("--high-above", type=float, metavar="X", help="rewards above X become 1, the rest 0")
    add("--empty-reward", type=float, metavar="X", help="what an answer with an empty reward paid")
    add("--practice", choices=["drop", "keep"], help="what to do with rows marked as practice")
    add("--identify-by", **MANY, metavar="COLUMN", help="what names a person, as in group subject")
    add("--spellings", **MANY, metavar="COLUMN=HOW", help="merge or keep labels like Left and left")

    add = parser.add_argument_group("leaving trials unscored (they still teach)").add_argument
    add("--rt-below", type=float, metavar="T", help="trials faster than this, in the file's units")
    add("--rt-above", type=float, metavar="T", help="trials slower than this")
    add("--accuracy-below", type=float, metavar="SHARE", help="subjects less accurate than this")
    add("--reward-rate-below", type=float, metavar="SHARE", help="subjects who earn less than this")
    add("--misses-above", type=float, metavar="SHARE", help="subjects who miss more than this")
    add("--exclude-subjects", **MANY, metavar="ID", help="the subjects with these ids")
    add("--exclusions-by", metavar="COLUMN", help="what to count them by (default: group)")


def _models(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("models").add_argument
    names = f"{', '.join(MODELS)}, or your own as FILE.py:Class; LABEL=MODEL names a variant"
    names += "; diffusion+MODEL or race+MODEL adds reaction times"
    add("--models", "--model", **MANY, required=True, metavar="MODEL", help=names)
    examples = 'as in lapse=0, "wm_weight=~ group" or wm:distance=euclidean'
    add("--set", **MANY, metavar="[MODEL:]NAME=VALUE", help=f"a parameter or option, {examples}")


def _sampling(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("sampling").add_argument
    add("--draws", type=_whole(1), metavar="N", help="kept from each chain")
    add("--tune", type=_whole(1), metavar="N", help="warm-up draws for each chain")
    add("--chains", type=_whole(1), metavar="N", help="independent runs of the sampler")
    add("--seed", type=_whole(0), metavar="N", help="the same seed gives the same results")
    add("--target-accept", type=float, metavar="P", help="nearer to 1 takes smaller steps")
    add("--cores", type=_whole(1), metavar="N", help="the most to use (default: all)")
    _progress(add)


def _task_rules(add: Callable[..., Any]) -> None:
    add("--reward-rule", metavar="RULE", help="which actions pay: correct, or chances as 0.8,0.2")
    add("--stop", metavar="RULE", help='when learners stop: "Criterion(32, every=8)", or false')


def _progress(add: Callable[..., Any]) -> None:
    add("--no-progress", dest="progress", action="store_false", help="hide the progress bar")


def _criterion(parser: ArgumentParser) -> None:
    parser.add_argument("--ic", choices=["loo", "waic"], default="loo", help="default: loo")


def _output(parser: ArgumentParser, what: str, **default: str | None) -> None:
    options: dict[str, Any] = default or {"required": True}
    parser.add_argument("--out", type=_path, metavar="PATH", help=what, **options)
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _whole(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise ArgumentTypeError(f"{text!r} must be a whole number, at least {least}")
        return int(text)

    return read


_FITTING = "TRIALS --models MODEL,... --out DIR "
_STUDY = "(TRIALS | --task TASK) --models MODEL,... "
# Each command's function, purpose, flags and required arguments.
COMMANDS: dict[str, tuple[str, str, Callable[[ArgumentParser], None], str]] = {
    "demo": ("demo:demo", "simulate a study, and rank three models on it", _demo, ""),
    "check": ("reading:check", "show how a file is understood, without fitting", _check, "TRIALS "),
    "fit": ("analysis:fit", "fit a model, and save the fit and its estimates", _fit, _FITTING),
    "compare": ("analysis:compare", "fit models, rank them and write a report", _compare, _FITTING),
    "report": ("analysis:report", "write one HTML page on saved fits", _report, "FITS "),
    "recover": ("recover:recover", "run a recovery study", _recover, _STUDY),
    "features": ("stimuli:features", "extract images' features", _features, "IMAGES --out DIR "),
    "categories": ("stimuli:categories", "make categories", _categories, "FEATURES --out DIR "),
}
