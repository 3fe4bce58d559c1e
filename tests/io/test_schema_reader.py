"""At predict, the training file's formats hold, and each input row gives one output row."""

from datetime import date, timedelta
from functools import partial

import polars as pl
import pytest

import hornbeam as hb
from hornbeam._cli._main import main
from hornbeam._cli._model_reader import ModelReader
from hornbeam._io._formats import _csv
from hornbeam._io._options import ReadOptions

HEADER = "name,day,amount,share\n"


def fit_model(path, *flags):
    """Return a function that reads text as `hornbeam predict` does for a model of `path`."""
    model_path = path.with_suffix(".hornbeam")
    arguments = ["fit", path, "--target", "y", "--model", "tree", "--output", model_path, *flags]
    assert main(list(map(str, arguments))) == 0
    return partial(read_for_model, model_path)


def read_for_model(model_path, text, **options):
    (path := model_path.with_name("new.csv")).write_text(text, encoding="utf-8")
    batches = ModelReader(hb.load(model_path)._state, model_path).read(path, ReadOptions(**options))
    return pl.concat([frame for frame, _ in batches], how="vertical_relaxed")


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "train.csv"
    rows = [f'{"ab"[i % 2]},{i}/03/2023,"{i},000",{i}%,{i * i}.5\n' for i in range(1, 29)]
    path.write_text(HEADER.replace("\n", ",y\n") + "".join(rows))
    return fit_model(path)


def test_ambiguous_values_take_the_training_format(read):
    assert read(HEADER + 'a,01/02/2023,"2,000",15%\n').row(0) == ("a", date(2023, 2, 1), 2000, 0.15)


@pytest.mark.parametrize("block_bytes", [20, 1 << 22])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('a,05/13/2023,"2,000",1%', "'05/13/2023' .on line 402."),
        ('a,01/02/2023,"4,50",1%', "'4,50' .on line 402."),
        ('a,01/02/2023,"2,000",15', "with '%' at fit, but has '15' .on line 402"),
        ("a,01/02/2023,5%,1%", "'5%' .on line 402."),
    ],
)
def test_one_value_never_changes_how_others_are_read(read, monkeypatch, block_bytes, row, message):
    monkeypatch.setattr(_csv, "_BLOCK_LENGTH", block_bytes)
    with pytest.raises(ValueError, match=message):
        read(HEADER + 'a,01/02/2023,"2,000",1%\n' * 400 + row + "\n")


def test_another_locale_is_read_if_unambiguous_or_stated(read):
    header = HEADER.replace(",", ";")
    assert read(header + "A;2023-02-01;4,5;1,5%\n").row(0)[1:] == (date(2023, 2, 1), 4.5, 0.015)
    text = header + "a;01/02/2023;4,5;1%\na;01/13/2023;2,000;1%\n"
    with pytest.raises(ValueError, match="date_format='%m/%d/%Y'"):
        read(text)
    table = read(text, date_format="%m/%d/%Y", decimal=",")
    assert (table["day"][0], table["amount"].to_list()) == (date(2023, 1, 2), [4.5, 2])


def test_each_input_row_gives_one_output_row(read):
    table = read(HEADER + ",,,\na,,1,\n\n,,,\nb,,2,\nc,,,\nTotal,,3,\nTotal Recall,,65,\n")
    assert table["amount"].to_list() == [None, 1, None, 2, None, 3, 65]
    assert read(HEADER + "a,,1,\nb,,2,\n\nSource: survey\n").height == 2


def test_percentages_and_durations_match_between_spreadsheet_and_text(tmp_path):
    table = pl.DataFrame({"share": [i / 100 for i in range(30)], "y": [i + 0.5 for i in range(30)]})
    table.write_excel(tmp_path / "t.xlsx", column_formats={"share": "0%"})
    assert fit_model(tmp_path / "t.xlsx")("share\n15%\n7%\n")["share"].to_list() == [0.15, 0.07]
    (tmp_path / "t.csv").write_text("t,y\n" + "".join(f"{i}:00,{i * i}.5\n" for i in range(30)))
    assert fit_model(tmp_path / "t.csv")("t\n25:00\n")["t"][0] == timedelta(hours=25)
    (tmp_path / "new.csv").write_text("t\n5:00\n")
    assert main(["predict", str(tmp_path / "t.hornbeam"), str(tmp_path / "new.csv")]) == 0


def test_the_training_encoding_does_not_garble_labels(tmp_path):
    rows = "".join(f"{['thé', 'eau'][i % 2]},{i}.5\n" for i in range(20))
    (tmp_path / "t.csv").write_text(f"drink,y\n{rows}", encoding="cp1252")
    read = fit_model(tmp_path / "t.csv", "--encoding", "cp1252")
    assert read("drink\nthé\n").item() == "thé"
    assert read("drink\nthé\n", encoding="utf-8").item() == "thé"


def test_the_command_line_names_flags(tmp_path, capsys):
    rows = "".join(f"r{i},{i * i}.5\n" for i in range(20))
    (path := tmp_path / "t.csv").write_text(f"name,y\n{rows}Total,1\n")
    assert main(["fit", str(path), "--target", "y"]) == 1
    assert "pass --footer-rows 1 to skip it, or --footer-rows 0" in capsys.readouterr().err
    fit_model(path, "--footer-rows", "1", "--no-merge-labels", "--no-default-missing")


def test_fields_beyond_the_header_are_not_features(tmp_path, capsys):
    rows = "".join(f"{i},{i * i}.5{',7' * (i == 9)}\n" for i in range(20))
    (path := tmp_path / "t.csv").write_text(f"x,y\n{rows}")
    assert main(["fit", str(path), "--target", "y"]) == 1
    assert "pass --allow-long-rows" in capsys.readouterr().err
    read = fit_model(path, "--allow-long-rows")
    assert read("x,y\n1,2\n3,4,checked\n").to_dict(as_series=False) == {"x": [1, 3]}
