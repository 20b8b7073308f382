"""Every way of saving a table gives the trials of the clean one, or says what is wrong."""

import numpy as np
import pandas as pd
import pytest

from bayescat.data import read_trials
from bayescat.errors import InputError


def csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


SAVED_AS = {
    "commas": csv,
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "tabs": lambda t: csv(t, sep="\t"),
    "tabs and decimal commas": lambda t: csv(t, sep="\t", decimal=","),
    "all quoted": lambda t: csv(t, quoting=1),
    "Windows line ends": lambda t: csv(t).replace("\n", "\r\n"),
    "old Mac line ends": lambda t: csv(t).replace("\n", "\r"),
    "title": lambda t: 'Study 3; "pilot, day 1\nSubject,all\n\n' + csv(t),
    "separator hint": lambda t: "sep=;\n" + csv(t, sep=";"),
    "empty rows": lambda t: csv(t).replace("\ns10", "\n\n,,,,,,,,,\ns10"),
    "headers for people": lambda t: csv(t.rename(columns=for_people)),
    "spaces after commas": lambda t: csv(t).replace(",", ", "),
    "a comma after each row": lambda t: csv(t).replace("\n", ",\n").replace("group,", "group"),
    "row numbers": lambda t: t.to_csv(),
    "NA for empty": lambda t: csv(t, na_rep="NA"),
    "pasted together": lambda t: csv(t[:6]) + csv(t[6:]),
}


def for_people(name):
    return name if name == "group" else name.replace("_", " ").title()


def test_the_clean_table_has_these_values(clean):
    trials = read_trials(clean)
    timeline = trials.timeline
    assert (trials.subjects, trials.actions) == (("s2", "s10"), (1, 2))
    assert timeline.starts.tolist() == [0, 3, 6, 9, 12]
    assert timeline.stimulus.tolist() == [0, 1, 0, 2, 3, 2] * 2
    assert timeline.action.tolist() == [0, 1, -1, 1, 0, 0, 1, 1, 0, 0, 1, 0]
    assert timeline.correct_action.tolist() == [0, 1, 0, 0, 1, 0] * 2
    assert np.flatnonzero(~timeline.scored).tolist() == [2]
    np.testing.assert_array_equal(timeline.reward, clean["reward"])


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_text_files(clean, write, save):
    pd.testing.assert_frame_equal(read_trials(write(save(clean))).frame, read_trials(clean).frame)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "name", ["Müller", "É", "s€1", "Ångström_é", "é\N{MINUS SIGN}1", "charset=cp1252 é"]
)
def test_encodings(clean, write, encoding, name):
    name = name.encode(encoding, "replace").decode(encoding)
    clean["subject"] = clean["subject"].replace("s2", name)
    trials = read_trials(write(csv(clean), encoding=encoding))
    pd.testing.assert_frame_equal(trials.frame, read_trials(clean).frame)


def test_xlsx_with_a_title_and_a_sheet_of_notes(clean, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "trials.xlsx") as book:
        pd.DataFrame({"Notes": ["pilot"]}).to_excel(book, sheet_name="About", index=False)
        clean.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Study 3"
    pd.testing.assert_frame_equal(read_trials(path).frame, read_trials(clean).frame)


def test_the_subjects_sheet_is_found_in_the_trials_workbook(clean, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "study.xlsx") as book:
        clean.assign(session=1).to_excel(book, sheet_name="merged", index=False)
        people = pd.DataFrame({"Subject": ["s10", "s2"], "age": [31, None]})
        people.to_excel(book, sheet_name="people", index=False)
    trials = read_trials(path, subjects=path)
    assert trials.frame["age"].fillna(0).tolist() == [0] * 6 + [31] * 6
    assert "none for subject 's2'" in trials.describe()


def test_a_sheet_for_each_subject_is_not_read_as_its_first_sheet(clean, tmp_path):
    with pd.ExcelWriter(path := tmp_path / "trials.xlsx") as book:
        for subject, rows in clean.groupby("subject"):
            rows.to_excel(book, sheet_name=subject, index=False)
    with pytest.raises(InputError, match="sheets 's10', 's2'"):
        read_trials(path)


def test_parquet_keeps_its_index(clean, tmp_path):
    clean.index += 100
    clean.to_parquet(path := tmp_path / "trials.parquet")
    pd.testing.assert_frame_equal(read_trials(path).frame, read_trials(clean).frame)


def test_a_file_for_each_subject(clean, write):
    second = clean[6:].iloc[:, ::-1].rename(columns=str.upper)
    paths = [write(csv(clean[:6]), "a.csv"), write(csv(second, sep=";", decimal=","), "b.csv")]
    pd.testing.assert_frame_equal(read_trials(paths).frame, read_trials(clean).frame)


def test_subjects_come_from_file_names_only_on_request(clean, write):
    paths = [write(csv(t.drop(columns="subject")), f"{s}.csv") for s, t in clean.groupby("subject")]
    with pytest.raises(InputError, match="'file' for each file's name"):
        read_trials(paths)
    trials = read_trials(paths, columns={"subject": "file"})
    assert trials.fingerprint() == read_trials(clean).fingerprint()


def test_files_must_agree_on_their_columns_and_not_repeat(clean, write):
    first = write(csv(clean.drop(columns="trial")), "a.csv")
    with pytest.raises(InputError, match=r"a\.csv has no trial column, but .*b\.csv has"):
        read_trials([first, write(csv(clean), "b.csv")])
    with pytest.raises(InputError, match="also in an earlier file"):
        read_trials([first, first])


def test_hbayesdm(write):
    frame = read_trials(write("subjID\tchoice\toutcome\n1\t1\t-1\n1\t2\t1\n2\t2\t-1\n")).frame
    assert frame[["subject", "trial", "action", "reward"]].to_numpy().tolist() == [
        ["1", 1, 1, 0],
        ["1", 2, 2, 1],
        ["2", 1, 2, 0],
    ]


def test_psychopy(write):
    path = write(
        "image,corrAns,trials.thisN,intro.keys,resp.keys,resp.corr,resp.rt,participant,\n"
        ",,,space,,,,007,\n"
        "a.png,left,0,,left,1,0.5,007,\n"
        "b.png,right,1,,None,0,None,007,\n"
        "b.png,right,2,,left,0,0.7,007,\n"
        ",,,space,,,,007,\n"
    )
    columns = {"action": "resp.keys", "reward": "resp.corr", "correct_action": "corrAns"}
    with pytest.raises(InputError, match=r"row 4: action 'None' .* missing=\['None'\]"):
        read_trials(path, columns=columns)
    for trial in {}, {"trial": "trials.thisN"}:
        trials = read_trials(
            path, columns=columns | trial | {"stimulus": "image"}, missing=["None"]
        )
        assert trials.timeline.action.tolist() == [0, -1, 0]
        assert trials.frame.index.tolist() == [1, 2, 3]
        np.testing.assert_array_equal(trials.frame["resp.rt"], [0.5, np.nan, 0.7])
        assert "Left out 2 rows as instructions" in trials.describe()


JSPSYCH = (
    '"trial_type","trial_index","time_elapsed","subject","stimulus","response","correct","task"\n'
    '"html","0","9","a","<p>Welcome,\nall</p>","{key}","",""\n'
    '"image","1","20","a","blue.png","f","true","response"\n'
    '"html","2","30","a","+","null","","fixation"\n'
    '"image","3","40","a","red.png","null","false","response"\n'
    '"image","4","50","a","red.png"," ","true","response"\n'
)


def test_jspsych(write):
    options = {"columns": {"action": "response", "reward": "correct"}, "missing": ["null"]}
    numbered = options | {"columns": options["columns"] | {"trial": "trial_index"}}
    for given in options, numbered:
        trials = read_trials(write(JSPSYCH.format(key="Enter")), **given)
        assert trials.actions == ("f", "space")
        assert trials.timeline.action.tolist() == [0, -1, 1]
    doubtful = write(JSPSYCH.format(key="f"))
    with pytest.raises(InputError, match="row 2: 'f' was pressed with no reward"):
        read_trials(doubtful, **options)
    trials = read_trials(doubtful, **options, only={"task": "response"})
    assert trials.timeline.action.tolist() == [0, -1, 1]


def test_a_mapped_column_displaces_its_namesake(clean):
    trials = read_trials(clean.assign(Key=clean["action"], action="x"), columns={"action": "key"})
    assert trials.actions == (1, 2)
    assert set(trials.frame["action_in_file"]) == {"x"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"key": "action"}}, "maps our names to the file's"),
        ({"columns": {"block": "run"}}, "no column 'run' to use as the block"),
        ({"gaps": "close"}, "'ignore' or 'missed'"),
        ({"only": {"group": "patients"}}, "no row has 'patients'"),
        ({"reward_range": (1, 0)}, "low below high"),
        ({"actions": [1, 2], "missing": [2]}, "both actions and missing"),
    ],
)
def test_mistaken_options(clean, options, message):
    with pytest.raises(InputError, match=message):
        read_trials(clean, **options)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "subject,action,reward\n", "has no rows"),
        ("t.csv", "subject,key,reward\n1,1,1\n", "no action column; it has 'subject', 'key'"),
        ("t.csv", "subject,action,reward,Reward,reward\n1,1,1,1,1\n", "two columns 'reward'"),
        ("t.csv", "subject,action,reward\n1,1,1\n1,2,0,5\n", "row 3: '5' is in column 4"),
        ("t.csv", "subject,action,reward\n1,1,1\n1,2,0,5,5\n", "more cells .* line 3"),
        ("t.csv", "subject,action,reward\n1,1,1\n1,2", "row 3: the file ends in the middle"),
        ("t.csv", "Title\n\nsubject,action,reward\n1,1,1\n\n,2,0\n", "row 6: subject is empty"),
        ("t.csv", "\0\1\2\3", "not text"),
        ("t.xlsx", "subject,action,reward\n", "not an xlsx workbook"),
        ("t.parquet", "PAR1", "not a whole Parquet file"),
    ],
)
def test_broken_files_are_named(write, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read_trials(write(text, name))


def test_a_path_that_is_no_file(tmp_path):
    for name in "absent.csv", "*.csv":
        with pytest.raises(InputError, match="could not be opened"):
            read_trials(tmp_path / name)
    with pytest.raises(InputError, match=r"is a folder.*\*\.csv"):
        read_trials(tmp_path)


def test_a_pattern_names_files_and_a_sheet_has_its_own_subject_column(clean, write, tmp_path):
    for subject, table in clean.groupby("subject"):
        write(csv(table.drop(columns="subject")), f"{subject}.csv")
    people = write("Subject ID,age\ns10,31\ns2,20\n", "people.txt")
    trials = read_trials(tmp_path / "*.csv", columns={"subject": "file"}, subjects=people)
    assert trials.frame["age"].tolist() == [20] * 6 + [31] * 6


def test_advice_on_tables_that_name_a_column_differently_can_be_followed(clean):
    table, people = clean.rename(columns={"subject": "VP"}), pd.DataFrame({"Nr": ["s2", "s10"]})
    with pytest.raises(InputError, match=r"columns=\{'subject': \['VP', \.\.\.\]\}"):
        read_trials(table, columns={"subject": "VP"}, subjects=people)
    trials = read_trials(table, columns={"subject": ["VP", "Nr"]}, subjects=people.assign(x=[1, 2]))
    assert trials.frame["x"].tolist() == [1] * 6 + [2] * 6


@pytest.mark.parametrize(("separator", "cell"), [("\t", "1,000"), (";", "1.000")])
def test_a_mark_that_could_group_thousands_is_not_guessed_at(write, separator, cell):
    text = f"subject action reward\n1 1 500\n1 2 {cell}\n".replace(" ", separator)
    with pytest.raises(InputError, match=f"row 3: reward is '{cell}'"):
        read_trials(write(text))


def test_utf8_that_is_also_valid_cp1252_is_utf8(clean, write):
    clean["stimulus"] = clean["stimulus"].replace("a", "café")
    text = "stimulus,f1\ncafé,0.5\nb,\N{MINUS SIGN}1.25\nc,2\nd,3\n"
    features = read_trials(clean, features=write(text)).features
    assert dict(zip(features.stimuli, features.levels["features"][:, 0], strict=True)) == {
        "café": 0.5,
        "b": -1.25,
        "c": 2,
        "d": 3,
    }


@pytest.mark.parametrize(
    ("separator", "cells"),
    [
        (",", ["470.2", '"1,643.5"', '"-2,001,643.25"']),
        (";", ["470,2", "1.643,5", "-2.001.643,25"]),
        (";", ["470,2", "1 643,5", "-2\xa0001\xa0643,25"]),
    ],
)
def test_thousands_marks_beside_a_decimal_mark(write, separator, cells):
    rows = [["subject", "action", "reward", "rt"], *(["a", "1", "1", cell] for cell in cells)]
    path = write("".join(separator.join(row) + "\n" for row in rows))
    assert read_trials(path, actions=[1, 2]).frame["rt"].tolist() == [470.2, 1643.5, -2001643.25]


def test_a_word_among_numbers_is_pointed_out(clean):
    clean["age"] = [*range(20, 31), "unknown"]
    assert "'age': text, since it has 'unknown' among" in read_trials(clean).describe()
