"""``bayescat recover``: parameter recovery for one model, and model recovery for several."""

from argparse import Namespace
from dataclasses import MISSING, fields
from typing import Any

from bayescat import tasks
from bayescat.cli.fits import SAMPLING, claim
from bayescat.cli.models import make_models, values_by_model
from bayescat.cli.parser import TASKS, reading_flags
from bayescat.cli.reading import feature_sources, read
from bayescat.cli.words import given, pairs, value
from bayescat.data import Trials
from bayescat.errors import InputError, unknown_name
from bayescat.files import replacing, write_csv
from bayescat.recovery import ModelRecovery, Recovery, recover_models
from bayescat.recovery import recover as recover_parameters
from bayescat.recovery.folder import described_in, n_studies_in
from bayescat.recovery.study import N_STUDIES


def recover(args: Namespace) -> None:
    models, design = make_models(args.models, args.set), _design(args)
    truth = values_by_model(args.truth, "--truth", {name: [*x.free] for name, x in models.items()})
    options = given(args, *SAMPLING, "seed", "cores", "progress", "n_subjects", "n_studies", "out")
    if isinstance(sizes := options.get("n_subjects"), list) and len(sizes) == 1:
        options["n_subjects"] = sizes[0]
    options |= {name: value(text) for name, text in given(args, "reward_rule", "stop").items()}
    names = "recovery.csv", "recovery.txt", "recovery.png", "recovery-effects.csv"
    paths = [args.out / name for name in names] if args.out else []
    # A folder that holds a study is resumed if it is this one, and refused if not.
    claim(paths, args.overwrite or bool(paths and described_in(args.out)))
    if paths and (n_kept := n_studies_in(args.out)) > (args.n_studies or N_STUDIES):
        claim(paths, args.overwrite, f"is from a larger study, with n_studies={n_kept}")

    result: Recovery | ModelRecovery
    try:
        if len(models) > 1:
            result = recover_models(models, design, truth, ic=args.ic, **options)
        else:
            (name,) = models
            result = recover_parameters(models[name], design, truth[name], **options)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("The same command resumes the study." if paths else "") from None
    print(result)
    if paths:
        write_csv(result.summary(), paths[0])
        with replacing(paths[1]) as scratch:
            scratch.write_text(f"{result}\n", encoding="utf-8")
        with replacing(paths[2]) as scratch:
            result.plot().savefig(scratch, dpi=200)
        if isinstance(result, Recovery) and "effects" in result.estimates:
            write_csv(result.effects(), paths[3])
        else:
            paths.pop()
        print(f"\nWrote {', '.join(map(str, paths))}.")


def _design(args: Namespace) -> tasks.Task | Trials:
    if bool(args.trials) == bool(args.task):
        raise InputError(f"Give either a file of trials to replay, or --task {'|'.join(TASKS)}.")
    if args.trials:
        if args.design:
            raise InputError("--design is for a --task. A file of trials is replayed as it is.")
        return read(args)
    task = getattr(tasks, TASKS[args.task])
    known = [field.name for field in fields(task)]
    options: dict[str, Any] = {}
    for name, text in pairs(args.design, "--design").items():
        if name not in known:
            raise unknown_name(f"The task {args.task} has no option", name, known)
        options[name] = value(text)
    for name in reading_flags(args):
        if name != "features" or name not in known:
            flag = name.replace("_", "-").replace("scale-", "no-scale-")
            raise InputError(f"--{flag} is for a file of trials. Shape a --task with --design.")
        options[name] = feature_sources(args.features)
    if needed := [x.name for x in fields(task) if x.default is MISSING and x.name not in options]:
        raise InputError(f"The task {args.task} needs --design {needed[0]}=...")
    return task(**options)
