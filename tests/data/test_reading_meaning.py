"""What labels, codes, rewards and trial numbers mean."""

import numpy as np
import pandas as pd
import pytest

from bayescat.data import read_trials
from bayescat.errors import InputError

KEY_COLUMNS = ("action", "correct_action")


def study(**columns):
    """One made-up subject, who alternates two keys and is paid for the first."""
    n = max(len(values) for values in columns.values() if not np.isscalar(values))
    usual = {"subject": "a", "action": np.resize([1, 2], n), "reward": np.resize([1, 0], n)}
    return pd.DataFrame(usual | columns)


def test_ids_stay_as_typed(write):
    ids = ["007", "7", "NA", "1.1", "1.10"]
    rows = "".join(f"{id},{id},{1 + i % 2},1\n" for i, id in enumerate(ids))
    trials = read_trials(write("subject,stimulus,action,reward\n" + rows))
    assert trials.frame["subject"].tolist() == trials.frame["stimulus"].tolist() == ids
    assert trials.subjects == ("1.1", "1.10", "007", "7", "NA")


def test_one_point_zero_is_one_among_actions():
    trials = read_trials(study(action=["1.0", "2", 1, "NA"], correct_action=[1.0, 2.0, 10.0, 1.0]))
    assert trials.actions == (1, 2, 10)
    assert trials.timeline.action.tolist() == [0, 1, 0, -1]


def test_spellings_of_one_key():
    table = study(action=["Left", "right", "left ", "left"])
    with pytest.raises(InputError, match="'left' and 'Left' differ only in case"):
        read_trials(table)
    assert read_trials(table, actions=["left", "right"]).timeline.action.tolist() == [0, 1, 0, 0]
    apart = read_trials(table, actions=["left", "Left", "right"])
    assert apart.timeline.action.tolist() == [0, 2, 1, 1]


@pytest.mark.parametrize("code", [-1, 0, 999, "timeout", "None", "No response", "null"])
@pytest.mark.parametrize("design", [{}, {"correct_action": [1, 2, 1, 2]}])
def test_a_code_for_a_miss_is_never_guessed_at(code, design):
    table = study(action=[1, code, 2, code], reward=[1, 0, 0, 0], **design)
    with pytest.raises(InputError, match=f"row 1: action {code!r} occurs 2 times"):
        read_trials(table)
    missed = read_trials(table, missing=[code]).timeline
    assert missed.action.tolist() == [0, -1, 1, -1]
    np.testing.assert_array_equal(missed.reward, [1, np.nan, 0, np.nan])
    assert len(read_trials(table, actions=[1, 2, code]).actions) == 3


def test_a_code_in_correct_action_is_no_action_either():
    for action in [1, 2, -1, 2], [1, 2, 1, 2]:
        table = study(action=action, reward=[1, 1, 0, 0], correct_action=[1, 2, -1, 1])
        with pytest.raises(InputError, match="action -1 occurs 1 time"):
            read_trials(table)
        assert read_trials(table, missing=[-1]).timeline.correct_action.tolist() == [0, 1, -1, 0]


@pytest.mark.parametrize("keys", [[0, 1, 2], [-1, 1], ["None", "Some"]])
def test_a_key_that_is_correct_is_real(keys):
    assert read_trials(study(action=keys, correct_action=keys, reward=1)).actions == tuple(keys)


@pytest.mark.parametrize("design", [{}, {"correct_action": [1, 2] * 20}])
def test_a_stray_key(design):
    table = study(action=[1, 2] * 19 + [1, 4], **design)
    with pytest.raises(InputError, match=r"row 39: action 4 .*missing=\[4\].*actions=\[1, 2, 4\]"):
        read_trials(table)
    with pytest.raises(InputError, match="row 39: action 4 is not among"):
        read_trials(table, actions=[1, 2])
    assert read_trials(table, missing=[4]).actions == (1, 2)


def test_unpressed_and_popular_wrong_keys_are_actions():
    assert read_trials(study(action=[1, 2], correct_action=[3, 2])).actions == (1, 2, 3)
    assert read_trials(study(action=[1, 2, 3] * 9, correct_action=1)).actions == (1, 2, 3)


def test_actions_and_correct_actions_in_different_codes():
    with pytest.raises(InputError, match="Use the same labels"):
        read_trials(study(action=["f", "j"], correct_action=[1, 2]))


@pytest.mark.parametrize(
    "pair", [(-1, 1), (0, 10), (1, 2), (False, True), ("FALSE", "true"), ("incorrect", "Correct")]
)
def test_rewards_with_two_values(pair):
    table = study(action=[1, 2, None, 1], reward=[pair[1], pair[0], 0, "NA"])
    np.testing.assert_array_equal(read_trials(table).frame["reward"], [1, 0, np.nan, np.nan])


def test_graded_rewards():
    table = study(reward=[2, 4, 6])
    assert read_trials(table).frame["reward"].tolist() == [0, 0.5, 1]
    assert read_trials(table, reward_range=(0, 8)).frame["reward"].tolist() == [0.25, 0.5, 0.75]
    with pytest.raises(InputError, match=r"WM needs .* high_above"):
        read_trials(table).require_binary_rewards("WM")
    binary = read_trials(table, high_above=4)
    binary.require_binary_rewards("WM")
    assert binary.frame["reward"].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("reward", "options", "message"),
    [
        ([0, 1, -999], {}, "row 2: reward '-999' is far"),
        ([1, 1, -999], {}, "row 2: reward '-999' is far"),
        ([0, 1, -999, 999], {"high_above": 0.5}, "row 2: reward '-999' is far"),
        ([0, 1, 2, 1, 70], {}, "row 4: reward '70' is far"),
        ([0, 1] * 100 + [2], {}, "row 200: reward '2' is far"),
        ([0, 1, 5], {"reward_range": (0, 1)}, "row 2: reward '5' is outside"),
        ([5, 5], {}, "every reward is 5"),
        ([0, 1], {"high_above": 1}, "all alike"),
        ([0, "1O"], {}, "row 1: reward is '1O'"),
        ([0, np.inf], {}, "row 1: reward is inf"),
    ],
)
def test_doubtful_rewards(reward, options, message):
    with pytest.raises(InputError, match=message):
        read_trials(study(reward=reward), **options)


@pytest.mark.parametrize("reward", [[0, 0], [1, 1]])
def test_rewards_that_are_all_low_or_all_high(reward):
    assert read_trials(study(reward=reward)).frame["reward"].tolist() == reward


def test_points_up_to_99_are_not_error_codes():
    assert read_trials(study(reward=[1, 50, 99])).frame["reward"].tolist() == [0, 0.5, 1]


def test_gaps_are_missed_trials():
    table = study(trial=["12", "8", "9"], stimulus=list("cab"))
    trials = read_trials(table)
    assert trials.frame["trial"].tolist() == [5, 1, 2]
    assert trials.timeline.row.tolist() == [1, 2, -1, -1, 0]
    assert trials.timeline.nearest_row.tolist() == [1, 2, 2, 2, 0]
    assert trials.timeline.stimulus.tolist() == [0, 1, 1, 1, 2]
    assert trials.timeline.scored.tolist() == [True, True, False, False, True]
    assert read_trials(table, gaps="ignore").timeline.row.tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ([10, 20, 30], "steps of 10"),
        ([1, 3, 5], "steps of 2"),
        ([1_700_000_000_000, 1_700_000_002_113, 1_700_000_004_007], "more gaps"),
        ([1, 2, 1e300], "more gaps"),
        ([0.5, 1.25, 2], "not a whole number"),
    ],
)
def test_numbers_that_only_give_the_order(numbers, message):
    with pytest.raises(InputError, match=f"{message}.*gaps='ignore'"):
        read_trials(study(trial=numbers))
    assert read_trials(study(trial=numbers), gaps="ignore").frame["trial"].tolist() == [1, 2, 3]


def test_many_gaps_can_be_insisted_on():
    assert len(read_trials(study(trial=[1, 2, 30]), gaps="missed").timeline) == 30


def test_duplicates_and_restarts(clean):
    with pytest.raises(InputError, match=r"row 12: trial 2 .* also at trials, row 4"):
        read_trials(pd.concat([clean, clean[4:5]], ignore_index=True))
    with pytest.raises(InputError, match="add a block or session column"):
        read_trials(clean.drop(columns="block"))


def test_block_one_point_zero_is_block_one(write):
    trials = read_trials(write("subject,block,action,reward\na,1,1,1\na,1.0,2,0\na,1.10,2,1\n"))
    assert trials.frame["block"].tolist() == ["1", "1", "1.10"]


def test_sessions_restart_learning():
    trials = read_trials(study(session=["day10", "day2", "day2"], trial=[1, 1, 2]))
    assert trials.timeline.starts.tolist() == [0, 2, 3]
    assert trials.timeline.row.tolist() == [1, 2, 0]


def test_unequal_subjects():
    trials = read_trials(study(subject=list("aaabcc"), action=[1, 2, 1, 2, None, None]))
    assert trials.summary()[["trials", "missed"]].to_numpy().tolist() == [[3, 0], [1, 0], [2, 2]]


def test_set_size_is_counted_unless_given():
    table = study(block=[1, 1, 1, 2], stimulus=["a", "NA", "b", "a"], action=[1, None, 2, 1])
    assert read_trials(table).frame["set_size"].tolist() == [2, 2, 2, 1]
    given = table.assign(set_size=[6, None, 6, 3])
    assert read_trials(given).frame["set_size"].tolist() == [6, 6, 6, 3]


@pytest.mark.parametrize(
    ("column", "cell"), [("scored", 2), ("scored", None), ("set_size", 0), ("stimulus", None)]
)
def test_cells_that_cannot_be(column, cell):
    with pytest.raises(InputError, match=f"row 1: {column} is"):
        read_trials(study(**{column: [1, cell]}))


def test_other_columns():
    table = study(age=["31", "NA"], site=["3", "x"], arm=pd.Categorical([2, 1]), scored=["no", 1])
    frame = read_trials(table).frame
    np.testing.assert_array_equal(frame["age"], [31, np.nan])
    assert frame["site"].tolist() == ["3", "x"]
    assert frame["arm"].dtype == "category"
    assert frame["scored"].tolist() == [False, True]


def test_the_users_table_is_unchanged_and_its_index_kept(clean):
    clean.index = pd.Index(["x", "y"] * 6, name="mine")
    before = clean.copy(deep=True)
    frame = read_trials(clean, actions=[1, 2, 3], features=["set_size"]).frame
    pd.testing.assert_frame_equal(clean, before)
    pd.testing.assert_index_equal(frame.index, clean.index)
    assert clean.attrs == {}


def test_ids_may_be_in_the_index(clean, assert_same_timeline):
    assert_same_timeline(read_trials(clean.set_index(["subject", "block"])), read_trials(clean))


def test_the_frame_reads_back_with_what_was_settled(assert_same_timeline):
    table = study(action=[0, 1, 2], reward=[2, 4, 6], trial=[4, 5, 7])
    first = read_trials(table, actions=[0, 1, 2, 3], reward_range=(0, 10))
    again = read_trials(read_trials(first.frame).frame)
    assert again.actions == (0, 1, 2, 3)
    assert_same_timeline(first, again)


@pytest.mark.parametrize("seed", range(10))
def test_reordering_and_relabelling_change_nothing(seed, assert_same_timeline):
    rng = np.random.default_rng(seed)
    table = pd.MultiIndex.from_product(
        [range(3), range(2), range(1, 12), range(1, 21)],
        names=["subject", "session", "block", "trial"],
    ).to_frame(index=False)
    table[["stimulus", "action", "correct_action"]] = rng.integers(1, 4, (len(table), 3))
    table["reward"] = (table["action"] == table["correct_action"]).astype(int)
    table["action"] = table["action"].mask(rng.random(len(table)) < 0.05)
    table = table[rng.random(len(table)) > 0.05]
    first = read_trials(table)

    keys = {1: "f", 2: "g", 3: "h"}
    relabelled = table.assign(
        subject=table["subject"].map({0: "p9", 1: "p10", 2: "p011"}),
        trial=(table["trial"] - 1 + rng.integers(2) * 20 * table["block"]).astype(str),
        action=table["action"].map(keys).fillna("timeout"),
        correct_action=table["correct_action"].map(keys),
        reward=table["reward"] * rng.integers(2, 9) - 1,
    ).sample(frac=1, random_state=seed)
    second = read_trials(relabelled[rng.permutation(table.columns)], missing=["timeout"])
    assert_same_timeline(first, second)
    assert second.frame["trial"].sort_index().equals(first.frame["trial"])
    assert read_trials(table.sample(frac=1, random_state=seed)).fingerprint() == first.fingerprint()

    swap = rng.permutation(3)
    swapped = table.assign(**{c: table[c].map(dict(enumerate(swap + 1, 1))) for c in KEY_COLUMNS})
    expected = np.append(swap, -1)[first.timeline.action]
    np.testing.assert_array_equal(read_trials(swapped).timeline.action, expected)


def test_limits():
    assert len(read_trials(study(action=np.arange(1, 65))).actions) == 64
    with pytest.raises(InputError, match=r"2,000 different actions .* limit is 64"):
        read_trials(study(action=np.linspace(0.2, 3, 2_000)))
    assert len(read_trials(study(trial=np.arange(100_000))).timeline) == 100_000
    with pytest.raises(InputError, match="row 100000: this block runs past the limit"):
        read_trials(study(trial=np.arange(100_001)))
    with pytest.raises(InputError, match="limit"):
        read_trials(study(trial=[1, 10**12]), gaps="missed")
    sparse = study(block=np.arange(200) // 2, trial=[1, 90_002] * 100)
    with pytest.raises(InputError, match="9,000,000 missed trials, and the limit is 5,000,000"):
        read_trials(sparse, gaps="missed")


def test_a_code_for_misses_is_named_before_its_odd_reward():
    table = study(action=["f", "j", "zu spät"] * 10, reward=[1, 0, -99] * 10)
    with pytest.raises(InputError, match=r"Pass missing=\['zu spät'\]"):
        read_trials(table)
    assert read_trials(table, missing=["zu spät"]).frame["reward"].max() == 1


def test_subjects_are_excluded_by_their_ids():
    trials = read_trials(study(subject=["007", "7", "8"] * 2))
    without = trials.exclude(subjects=["007"])
    assert without.frame["scored"].tolist() == [False, True, True] * 2
    assert without.exclusions[["subjects", "trials"]].sum().tolist() == [1, 2]
    with pytest.raises(InputError, match="no subject '07'"):
        trials.exclude(subjects=["07"])


def test_a_code_for_misses_that_occurs_nowhere_is_pointed_out():
    table = study(action=[1, 2, "Late", 1], reward=[1, 0, -99, 1])
    assert (
        read_trials(table, missing=["late", "NA"]).notes == read_trials(table, missing="Late").notes
    )
    assert "missing=['slow'] matches no" in read_trials(table, missing=["late", "slow"]).describe()
    with pytest.raises(
        InputError, match=r"Pass missing=\[-99, 'Late'\].* missing=\[-99\] matches no"
    ):
        read_trials(table, missing=[-99])


def test_every_column_that_is_lacking_is_named_at_once():
    table = study(trial=[1, 2]).rename(columns={"subject": "VP", "reward": "Punkte"})
    with pytest.raises(
        InputError, match=r"columns=\{'subject': ..., 'reward': ...\}.* block, stim"
    ):
        read_trials(table)


def test_the_description_shows_the_groups_sizes():
    table = study(subject=list("aabbccdd"), group=list("xxyyyyyy"))
    text = read_trials(table).describe()
    assert "'group': 'x' (1 subject), 'y' (3 subjects)" in text
