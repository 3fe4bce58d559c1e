"""`shift`: counts of values outside the training data."""

import numpy as np
import pandas as pd

import hornbeam as hb


def test_counts_out_of_range_unseen_and_newly_missing_values(regressor_and_data, reload_model):
    model, X, _ = regressor_and_data
    assert not hb.shift(model, X).share.any()
    new = X[:20].copy()
    new.loc[:1, "size"], new.loc[2, "size"] = -99, 99
    new.loc[:3, "kind"] = "tent"
    new.loc[:4, "sold"] = pd.Timestamp("2030-01-01")
    new.loc[:5, "noise"] = np.nan
    result = hb.shift(reload_model(model), new).to_pandas()
    assert result.iloc[:, :4].to_numpy().tolist() == [
        ["noise", 0, 0, 6],
        ["sold", 5, 0, 0],
        ["kind", 0, 4, 0],
        ["size", 3, 0, 0],
        ["count", 0, 0, 0],
    ]
