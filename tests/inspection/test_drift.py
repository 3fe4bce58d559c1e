"""`drift`: adversarial validation."""

import pytest

import hornbeam as hb


def test_auc_is_at_chance_for_same_distribution_with_identifier_column(sales_data):
    X = sales_data[0].assign(id=sales_data[0].index.astype(str))
    assert hb.drift(X[:300], X[300:]).auc == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    "change", [{"noise": lambda X: X["noise"] + 3}, {"kind": "tent"}, {"blank": "filled"}]
)
def test_changed_column_ranks_first(sales_data, change):
    X = sales_data[0].assign(blank=None)
    result = hb.drift(X[:300], X[300:].assign(**change))
    assert result.auc > 0.9
    assert result.feature[0] in change
