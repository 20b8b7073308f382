"""Files that could mean two things. Each answer that an error offers is followed, and scored."""

import ast
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import bayescat as bc
from bayescat.cli import main
from bayescat.cli.parser import parse
from bayescat.cli.reading import read
from bayescat.hierarchy import Hierarchy

VALUES = {"learning_rate": 0.3, "inverse_temperature": 5, "lapse": 0}
OPTION = re.compile(r"\b(\w+)=(\[[^]]*\]|\{[^}]*\}|\([^)]*\)|'[^']*'|-?[\d.]*\d)")
FLAGS = re.compile(r"(--[a-z-]+ .*?)(?= if | to )")


def score(data):
    return bc.log_likelihood(bc.RL(), data, VALUES).sum()


def by_loop(*blocks, n_actions=2, start=0.0):
    """The delta rule's score of blocks like "11 20 1-", each pair an action and its reward."""
    total = 0.0
    for block in blocks:
        values = np.full(n_actions, start, float)
        for action, reward in block.split():
            action = int(action) - 1
            total += 5 * values[action] - np.log(np.exp(5 * values).sum())
            values[action] += 0 if reward == "-" else 0.3 * (int(reward) - values[action])
    return total


@pytest.fixture
def file(write):
    return lambda text: write(text.replace(" / ", "\n") + "\n")


def complaint(call, *arguments, **options):
    with pytest.raises(bc.InputError) as error:
        call(*arguments, **options)
    return str(error.value)


def advice(message):
    return [{name: ast.literal_eval(value)} for name, value in OPTION.findall(message)]


def halves(name, first=1, second=2):
    rows = [f"a,{first},1,1"] * 2 + [f"a,{second},2,1"] * 2
    return " / ".join([f"subject,{name},action,reward", *rows])


APART, TOGETHER = by_loop("11 11", "21 21"), by_loop("11 11 21 21")
KEYS_FROM_0 = "subject,action,reward / a,0,1 / a,1,0 / a,{} / a,0,1 / a,1,1"
# The file, its cause, and the score under each answer in turn.
QUESTIONS = [
    *(
        (halves(name), f"'{name}' looks like one", APART, TOGETHER)
        for name in ("round", "Game No", "run_number", "blocks.thisN", "visit", "Day")
    ),
    *(
        (halves(name), "no stimulus column", APART, TOGETHER)
        for name in ("img", "Picture", "cue", "stimFile", "image_name")
    ),
    *(
        (halves(name, "control", "patient"), "has 'control', 'patient'", APART, TOGETHER)
        for name in ("group", "Diagnosis", "site")
    ),
    (
        "subject,group,trial,action,reward / 1,x,1,1,1 / 1,y,1,2,1 / 1,x,2,1,1 / 1,y,2,2,1",
        "ids are used again",
        APART,
        None,  # which leaves the trial numbers repeated
    ),
    (halves("stimulus", "Cat", "cat"), "differ only in case", TOGETHER, APART),
    (halves("session", "Pre", "pre"), "differ only in case", TOGETHER, APART),
    ("subject,action,reward / 7,1,1 / 7,1,1 / 7.0,2,1 / 7.0,2,1", "'7', '7.0'", TOGETHER, APART),
    (
        "subject,phase,action,reward / a,practice,1,0 / a,main,2,1 / a,main,2,1 / a,main,1,1",
        "'practice' in 1 row",
        by_loop("21 21 11"),
        by_loop("10 21 21 11"),
    ),
    (
        "subject,is_practice,action,reward / a,true,1,1 / a,false,2,1 / a,false,1,1",
        "'true' in 1 row",
        by_loop("21 11"),
        by_loop("11 21 11"),
    ),
    (
        "subject,action,correct_action,reward / a,1,1,0 / a,2,1,1 / a,1,1,0 / a,2,1,1",
        "errors are rewarded",
        by_loop("11 20 11 20"),
        by_loop("10 21 10 21"),
    ),
    (
        "subject,action,reward / a,1,1 / a,1, / a,1, / a,2,1",
        "every reward given is 1",
        by_loop("11 10 10 21"),
        by_loop("11 1- 1- 21"),
    ),
    (
        "subject,action,reward / a,1,-5 / a,1, / a,1, / a,2,-5",
        "every reward given is -5",
        by_loop("10 11 11 20", start=1),
        by_loop("10 1- 1- 20", start=1),
    ),
    (
        "Subject,Block,action,reward / 1,1,1,1 / 1,2,1,1 / 1,3,2,0 / 1,4,1,1",
        "has one trial",
        by_loop("11 11 20 11"),
        4 * np.log(0.5),
    ),
    (
        "subject,stimulus,action,reward / 1,<p>Win</p>,1,1 / 1,<p>Win</p>,1,1 / "
        "1,<p>Loss</p>,2,0 / 1,<p>Win</p>,1,1",
        "gives each trial's reward away",
        by_loop("11 11 20 11"),
        by_loop("11 11 11", "20"),
    ),
    (
        "subject,stimulus,action,reward" + " / 1,up,1,1 / 1,down,1,0 / 1,up,2,1 / 1,down,2,0" * 2,
        "gives each trial's reward away",
        by_loop("11 10 21 20 " * 2),
        by_loop("11 21 " * 2, "10 20 " * 2),
    ),
    (
        "subject,trial_number,action,reward / a,3,2,1 / a,1,1,1 / a,2,1,0",
        "'trial_number' looks like one",
        by_loop("11 10 21"),
        by_loop("21 11 10"),
    ),
    (KEYS_FROM_0.format("-999,-999"), "action -999 occurs", by_loop("11 20 11 21"), None),
    (
        KEYS_FROM_0.format("2,"),
        "action 2 occurs",
        by_loop("11 20 11 21"),
        by_loop("11 20 3- 11 21", n_actions=3),
    ),
    (
        "subject,action,reward / a,f,1 / a,,1 / a,j,0 / a,,1 / a,,0",
        "has no action, but is rewarded",
        by_loop("11 31 20 31 30", n_actions=3),
        by_loop("11 20"),
    ),
]


def test_the_loop_gives_the_scores_that_were_worked_out_by_hand():
    found = [
        APART,
        TOGETHER,
        by_loop("11 10 10 21"),
        by_loop("11 11 20 11"),
        by_loop("11 20 11 21"),
    ]
    assert found == pytest.approx([-1.789, -4.870, -2.321, -3.595, -5.221], abs=5e-4)


@pytest.mark.parametrize(("text", "cause", "first", "second"), QUESTIONS)
def test_each_answer_gives_its_own_score(file, capsys, text, cause, first, second):
    path = file(text)
    message = complaint(bc.read_trials, path)
    assert cause in message
    assert main(["check", str(path)]) == 1
    flags = FLAGS.findall(capsys.readouterr().err)
    for expected, options, typed in zip([first, second], advice(message), flags, strict=False):
        if expected is not None:
            assert score(bc.read_trials(path, **options)) == pytest.approx(expected)
            data = read(parse(["check", str(path), *shlex.split(typed)]))
            assert score(data) == pytest.approx(expected)
    assert len(advice(message)) == len(flags) == 2


@pytest.mark.parametrize(("text", "cause", "first", "second"), QUESTIONS)
def test_an_answer_is_not_asked_for_again(file, tmp_path, text, cause, first, second):
    path = file(text)
    for k, options in enumerate(
        advice(complaint(bc.read_trials, path))[: 1 + (second is not None)]
    ):
        data = bc.read_trials(path, **options)
        written = bc.read_trials(**bc.write_trials(data, tmp_path / str(k)))
        assert score(bc.read_trials(data.frame)) == score(written) == score(data)


def test_advice_keeps_the_options_that_were_given(file):
    path = file(
        "subject,round,key,reward / a,1,1,1 / a,1,1,1 / a,1,-1, / a,2,late, / a,2,2,1 / a,2,2,1"
    )
    options = {"columns": {"action": "key"}, "missing": [-1]}
    for _ in range(2):
        options |= advice(complaint(bc.read_trials, path, **options))[0]
    assert score(bc.read_trials(path, **options)) == pytest.approx(APART)


@pytest.mark.parametrize(
    "text",
    [
        "subject,round,action,reward / a,1,1,1 / a,2,1,1 / a,3,2,1 / a,4,2,1",  # counts trials
        "subject,run,action,reward / a,1,1,1 / a,2,1,1 / a,1,2,1 / a,2,2,1",  # comes back
        halves("round", 1, 1),
        halves("image", "x.png", "x.png"),
        halves("stimFile", "", ""),
        halves("background"),
        halves("comment", "OK", "ok"),
        "subject,trial_number,action,reward / a,1,1,1 / a,2,1,1 / a,3,2,1 / a,4,2,1",
    ],
)
def test_a_column_whose_values_do_not_fit_is_not_asked_about(file, text):
    assert score(bc.read_trials(file(text))) == pytest.approx(TOGETHER)


@pytest.mark.parametrize(
    "text",
    [
        "subject,trial,action,reward,note / 1,7,1,1,1, / 2,7,2,2,0, / 3,7,3,1,1,",
        "subject,trial,action,reward / 1,7,1,1,1 / 2,7,2,2,0 / 3,7,3,1,1",
        "subject,trial,action,reward, / 1,7,1,1,1 / 2,7,2,2,0 / 3,7,3,1,1",
        '"subject" "action" "reward" / "1" 7 1 1 / "2" 7 2 0 / "3" 7 1 1',
        "trial,subject,action,reward / 1,7,1,1, / 2,7,2,0, / 3,7,1,1,",
        "subject,action,reward,note / 7,1,1,, / 7,2,0,, / 7,1,1,,",
        "subject action reward / 7 1 1 / 7 2 0 / 7 1 1",
        "Study 1, June /   subject  action  reward /   7        1       1  /   7  2  0 / 7 1 1",
        "Event Index,subject,action,reward / 1,7,1,1 / 2,7,2,0 / 3,7,1,1 / END OF FILE",
        "Event Index,subject,action,reward / 1,7,1,1 / END OF FILE,,, / 2,7,2,0 / 3,7,1,1",
        "subject,action,reward / 7,1,1 / 7,2,0 / 7,1,1 /  / Exported on 5 January",
        "subject,action,reward,rt / 7,1,1,. / 7,2,0,0.5 / 7,1,1,.",
    ],
)
def test_a_layout_that_can_mean_one_thing_is_read(file, text):
    data = bc.read_trials(file(text))
    assert data.subjects == ("7",)
    assert score(data) == pytest.approx(-2.596, abs=5e-4)


@pytest.mark.parametrize(
    ("text", "cause", "mended"),
    [
        ("trial,subject,action,reward / 1,1,7,1,1 / 2,2,7,2,0 / 3,3,7,1,1", "before", ",{}"),
        ("7,1,1 / 7,2,0 / 7,1,1", "has no header", "subject,action,reward / {}"),
        ("s,left,win / s,right,loss / s,left,yes", "has no header", "subject,action,reward / {}"),
        ("subject:action:reward / 7:1:1 / 7:2:0 / 7:1:1", "check its separator", None),
        ("subject rt action reward / 7 0.5 1 1 / 7  2 0 / 7 0.5 1 1", "row 3: spaces are", None),
    ],
)
def test_any_other_layout_is_refused_with_its_cause(file, text, cause, mended):
    assert cause in complaint(bc.read_trials, file(text))
    if mended:
        assert score(bc.read_trials(file(mended.format(text)))) == pytest.approx(-2.596, abs=5e-4)


@pytest.mark.parametrize("first", ["1,0", "1,1"])
def test_naming_cells_does_not_make_a_row_of_data_the_header(file, first):
    columns = {"subject": "file", "action": "1", "reward": "0"}
    path = file(f"{first} / 2,1 / 1,1 / 2,1")
    assert "has no header" in complaint(bc.read_trials, path, columns=columns)


def test_a_wide_file_lists_its_likely_columns_and_suggests_no_empty_one():
    table = pd.DataFrame({"participant": "a", "stimFile": None}, range(2))
    table[[f"extra{k}" for k in range(30)]] = 0
    table[["resp.keys", "resp.corr"]] = [["f", 1], ["j", 0]]
    assert "it has 'resp.keys', 'resp.corr'," in complaint(bc.read_trials, table)
    data = bc.read_trials(table, columns={"action": "resp.keys", "reward": "resp.corr"})
    assert "stimFile" not in " ".join(data.notes)


def test_reused_ids_name_people_in_every_table(file):
    people = pd.DataFrame({"group": ["x", "y"], "subject": "a", "age": [30, 40]})
    data = bc.read_trials(file(halves("group", "x", "y")), identify_by="group", subjects=people)
    assert data.frame.groupby("subject")["age"].first().to_dict() == {"x/a": 30, "y/a": 40}


def test_choosing_rows_does_not_lose_those_in_another_case(file):
    path, only = file(halves("part", "Main", "main") + " / a,end,1,0"), {"part": "main"}
    merge, _ = advice(complaint(bc.read_trials, path, only=only))
    assert score(bc.read_trials(path, only=only, **merge)) == pytest.approx(TOGETHER)


def four_people(**columns):
    table = pd.DataFrame({"subject": list("abcd"), **columns}).loc[[0, 0, 1, 1, 2, 2, 3, 3]]
    return table.assign(action=[1, 2] * 4, reward=[1, 0] * 4)


def levels(table, setting="~ group", **options):
    hierarchy = Hierarchy(bc.RL(lapse=setting), bc.read_trials(table, **options))
    regression = hierarchy.regressions["lapse"]
    return [*regression.factors.values(), *regression.spread_factors][0].levels


@pytest.mark.parametrize("setting", ["~ group", "~ C(group)", bc.free(sd="~ group")])
def test_levels_that_differ_only_in_case_are_asked_about(setting):
    table = four_people(group=["Control", "control", "patient", "patient"])
    merge, keep = advice(complaint(levels, table, setting))
    assert levels(table, setting, **merge) == ("control", "patient")
    assert levels(table, setting, **keep) == ("Control", "control", "patient")


def test_a_code_for_an_unknown_value_is_no_level_and_no_age():
    table = four_people(group=["EU", "NA", "EU", "Asia"], age=[23, -99, 61.5, 70])
    message = complaint(levels, table)
    assert "'NA' for subject 'b'" in message
    assert levels(table, **advice(message.partition("If it is real")[2])[0]) == ("Asia", "EU", "NA")
    data, model = bc.read_trials(table), bc.RL(lapse="~ age")
    assert "-99.0 for subject 'b'" in complaint(Hierarchy, model, data)
    kept = Hierarchy(model, data.exclude(subjects=["b"]))
    assert kept.regressions["lapse"].predictors["age"].centre == pytest.approx(51.5)
    real = Hierarchy(bc.RL(lapse="~ scale(age)"), data)
    assert real.regressions["lapse"].predictors["age"].centre == pytest.approx(13.875)


def test_a_reward_rate_is_not_called_accuracy(file):
    data = bc.read_trials(
        file("subject,action,reward / a,1,1 / a,1,0 / a,1,0 / b,2,1 / b,1,1 / b,2,0")
    )
    assert "accuracy" not in data.summary()
    assert data.summary()["reward_rate"].tolist() == pytest.approx([1 / 3, 2 / 3])
    (option,) = advice(complaint(data.exclude, accuracy_below=0.5))
    kept = data.exclude(**option)
    assert kept.included == ("b",)
    assert kept.exclusions["reason"].tolist() == ["reward rate below 0.5"]


@pytest.mark.parametrize(
    ("rewards", "options", "start"),
    [
        ((0, 1), {}, 0),
        ((-1, 1), {}, 0.5),
        ((-10, 30), {}, 0.25),
        ((1, 2), {}, 0),
        ((-2, -1), {}, 1),
        (("loss", "win"), {}, 0),
        ((-1, 1), {"high_above": 0}, 0),
    ],
)
def test_values_start_at_0_points(file, tmp_path, rewards, options, start):
    text = "subject,action,reward / a,1,{1} / a,2,{0} / a,1,{0} / a,1,{1}".format(*rewards)
    data = bc.read_trials(file(text), **options)
    written = bc.read_trials(**bc.write_trials(data, tmp_path / "out"))
    for trials in data, bc.read_trials(data.frame), written:
        assert score(trials) == pytest.approx(by_loop("11 20 10 11", start=start))
    as_before = bc.log_likelihood(bc.RL(initial_value=0), data, VALUES).sum()
    assert as_before == pytest.approx(by_loop("11 20 10 11"))


def test_a_learner_with_rewards_of_minus_1_and_1_is_recovered():
    task = bc.tasks.BanditTask(n_trials=20, n_blocks=500, shuffle_arms=True)
    table = bc.simulate(bc.RL(initial_value=0.5), task, VALUES, n_subjects=1, seed=1).frame
    data = bc.read_trials(table.assign(reward=2 * table["reward"] - 1))
    found = bc.fit_subjects(bc.RL(lapse=0), data, starts=2).iloc[0]
    assert [found.learning_rate, found.inverse_temperature] == pytest.approx([0.305, 5.05], 0.002)
    replayed = bc.simulate(bc.RL(), data, VALUES, seed=2)
    stated = bc.simulate(bc.RL(initial_value=0.5), data, VALUES, seed=2)
    assert replayed.frame.equals(stated.frame)
    assert replayed.zero_points == 0.5


AREAS = pd.DataFrame({"feature": ["f1", "f2"], "x": [100, 300], "y": 200, "radius": 50})
CHOICES = {"outside": "drop", "repeats": "keep", "absent": "lost"}


def test_eyelinks_full_stop_is_an_empty_cell(file):
    gaze = bc.fixations_from_areas(
        file("subject,trial,x,y / a,1,100,200 / a,2,.,."), AREAS, **CHOICES
    )
    assert gaze.tracked["gaze_valid"].tolist() == [True, False]
    report = file("subject,trial,area / a,1,left / a,1,.")
    counts = bc.fixations_from_areas(report, {"left": "f1"}, **CHOICES).counts
    assert (counts["looks kept"], counts["dropped as outside"]) == (1, 1)


def test_raw_samples_do_not_pass_for_fixations():
    samples = pd.DataFrame({"subject": "a", "trial": 1, "x": np.repeat([100, 300], 250), "y": 200})
    message = complaint(bc.fixations_from_areas, samples, AREAS, **CHOICES)
    assert "raw samples" in message
    assert "are_fixations=True" in message
    for option, n_looks in (advice(message)[0], 2), ({"are_fixations": True}, 500):
        assert len(bc.fixations_from_areas(samples, AREAS, **CHOICES | option).fixations) == n_looks


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("study", "asked"),
    [
        *((x, {}) for x in ("collins2014", "master2020", "rehder2005", "kool2016")),
        *((x, {}) for x in ("mccoleman2014", "demircan2024")),
        ("nosofsky1994", {"reset": ["session"]}),
        ("hu2022", {"reset": []}),
        ("haile2024", {}),
        ("niv2015", {"options": ["first", "second", "third"]}),
        ("turi2017", {"options": ["first", "second"]}),
    ],
)
def test_a_real_study_is_asked_about_only_where_the_default_is_wrong(real_data, study, asked):
    path = real_data / study / "trials.csv"
    for option in asked:
        with pytest.raises(bc.InputError, match=f"{option}="):
            bc.read_trials(path)
    assert len(bc.read_trials(path, **asked)) == len(pd.read_csv(path))


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("subject,action,reward,note\n1,7,1,1,x\n2,7,2,0,x\n1,8,1,1,x", "a row's name"),
        ("subject,task_block,action,reward\na,1,1,1\na,1,2,0\na,2,1,1\na,2,2,0", "'task_block'"),
        ("subject,cue_image,action,reward\na,x,1,1\na,y,2,0\na,x,1,0\na,y,2,1", "'cue_image'"),
        ("subject,trial_number,action,reward\na,1,1,1\na,2,2,0\na,1,1,0", "start again"),
        ("subject,action,reward\na,0,1\na,1,0\na,0,0\na,1,1\na,9,0", r"missing=\[9\]"),
    ],
)
def test_other_forms_of_a_misreading_are_asked_about(tmp_path, text, question):
    (path := tmp_path / "trials.csv").write_text(f"{text}\n")
    with pytest.raises(bc.InputError, match=question):
        bc.read_trials(path)


def test_a_title_of_column_names_and_a_row_of_means_are_no_trials(tmp_path):
    rows = "a,1,1,1 Jan 2020\na,2,0,1 Jan 2020\nMean,1.5,0.5,\n"
    path = tmp_path / "trials.csv"
    path.write_text(f"Action and reward per subject and trial\nsubject,action,reward,date\n{rows}")
    frame = bc.read_trials(path).frame
    assert frame[["subject", "action", "reward"]].to_numpy().tolist() == [["a", 1, 1], ["a", 2, 0]]
