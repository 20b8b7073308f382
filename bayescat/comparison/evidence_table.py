"""Checks a table of log evidences that was made elsewhere."""

import numpy as np
import pandas as pd

from bayescat.data.labels import listed, quoted
from bayescat.errors import InputError, unknown_name


def read_evidence(table: pd.DataFrame, by: str | None) -> tuple[pd.DataFrame, pd.Series | None]:
    """The log evidences as subject by model, and each subject's level of `by`."""
    if table.columns.has_duplicates:
        repeated = listed(table.columns[table.columns.duplicated()])
        raise InputError(f"The table has two columns {repeated}. Give each model its own name.")
    if "subject" in table and by != "subject":
        table = table.set_index("subject", append=any(table.index.names))
    group = None
    if by is not None:
        if by not in [*table.columns, *table.index.names]:
            raise unknown_name("The table has no column", by, table.columns)
        levels = table[by] if by in table else table.index.get_level_values(by)
        group, table = (
            pd.Series(levels, table.index, name=by),
            table.drop(columns=by, errors="ignore"),
        )
    if table.empty:
        raise InputError("The table needs a row for each subject, and a column for each model.")
    if table.index.has_duplicates:
        raise InputError(
            f"The table has two rows for subject {listed(table.index[table.index.duplicated()])}. "
            "Sum a subject's rows, or give different people different ids."
        )
    for name, column in table.items():
        if column.dtype.kind not in "iuf":
            raise InputError(
                f"The column {quoted(name)} does not hold log evidences. Drop it, or pass "
                f"by={name!r} if it groups the subjects."
            )
    values = table.to_numpy(float, na_value=np.nan)
    # Minus infinity rules a model out, so each subject needs only one finite value.
    if (is_wrong := ~np.isfinite(values.max(axis=1))).any():
        raise InputError(
            f"The log evidence of subject {listed(table.index[is_wrong])} is empty or infinite. "
            "Fill it in, or leave that subject out."
        )
    return pd.DataFrame(values, table.index, table.columns), group
