import csv
import io
import json
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import in_a_folder, jaxlim, refusal  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

import jaxlim as jl
from jaxlim.cli._table import rows as reading
from jaxlim.cli._table.numbers import Numbers

CLEAN = "id,n_on,n_off,alpha\n007,6,2,0.5\nCrab,27,124,0.125\n1e3,0,0,0.2\n"
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
PROFILE = "--cl 0.9 --method profile"


def table(content, options="--cl 0.9"):
    Path("t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    code, out, err = jaxlim(f"table t.csv {options}")
    return code, list(csv.DictReader(io.StringIO(out, newline=""))), err


def ends(rows):
    return np.array([[float(row[end] or "nan") for end in ("lower", "upper")] for row in rows])


def profile(on, off, alpha):
    found = jl.profile.interval(jl.models.on_off(1 / alpha), {"on": on, "off": off}, "s", cl=0.9)
    return found.lower, found.upper


def published_ends(n, b):
    found = jl.unified.poisson(n, b, cl=0.9)
    return pytest.approx(np.stack([found.lower, found.upper], axis=-1), rel=1e-9)


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("0.125", '"0,125"'),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.strip(),
    "letter case and spaces": CLEAN.replace(HEADER, "id, N On ,N_OFF,Alpha \n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "comments": "# n_on, n_off\n" + CLEAN.replace("\n", '\n# a "quote, 1,2\n'),
    "title": 'Counts of the 5" mirror, run 7\nn_on; n_off\n\n' + CLEAN,
    "header in a comment": "# made by a script\n# " + CLEAN,
    "repeated header": CLEAN.replace(ROWS[1], HEADER + ROWS[1]),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "all quoted": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "other spellings": CLEAN.replace("6,2,0.5", "6.0, 2 ,5e-1"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_result_of_the_clean_file(form):
    code, rows, err = table(FORMS[form], PROFILE)
    assert code == 0, err
    assert [row["id"] for row in rows] == ["007", "Crab", "1e3"]
    expected = [profile(6, 2, 0.5), profile(27, 124, 0.125), profile(0, 0, 0.2)]
    assert ends(rows) == pytest.approx(np.array(expected), rel=1e-9)
    assert ends(rows)[0] == pytest.approx([1.449, 10.075], abs=1e-3)


def test_the_crab(published):
    path = published / "data" / "crab_fact" / "crab_fact.csv"
    code, out, _ = jaxlim(f"table {path} {PROFILE}")
    assert code == 0
    for typed, written in zip(path.read_text().splitlines(), out.splitlines(), strict=True):
        assert written.startswith(typed + ",")
    found = pd.read_csv(io.StringIO(out))
    excess = (found["n_on"] - found["alpha"] * found["n_off"]).clip(0)
    assert found["estimate"].to_numpy() == pytest.approx(excess, abs=1e-6)


def test_the_default_is_unified():
    _, rows, _ = table("on,off\n6,2\n6,2\n", "--tau 2 --cl 0.9")
    assert ends(rows) == pytest.approx(np.array([[1.5347, 10.1942]] * 2), abs=1e-4)


def test_bad_rows_are_named_and_the_others_computed():
    bad = {
        "a,,1": "n is empty",
        "a,many,1": "'many', which is not a number",
        "a,2.5,1": "whole number",
        "a,-1,1": "whole number",
        "a,1_0,1": "not a number",
        "a,3,nan": "not a number",
        "a,3,1e999": "must be a number from 0 to",
        "a,3": "2 cells",
        "a,3,1,5": "4 cells",
        '"a,3,1': "not closed",
    }
    code, rows, err = table("# note\nid,n,b\n" + "".join(f"{row}\nok,6,3\n" for row in bad))
    assert code == 1
    assert ends(rows[1::2]) == published_ends([6] * len(bad), 3)
    assert np.isnan(ends(rows[::2])).all()
    for index, cause in enumerate(bad.values()):
        status = rows[2 * index]["status"]
        assert status.startswith(f"line {2 * index + 3}: ")
        assert cause in status
        assert status in err


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("n;b\n1.234;0,5\n", None, (1234, 0.5)),
        ("n;b\n1.000;2\n", (1, 2), (1000, 2)),
        ("n\tb\n3\t1,234\n", (3, 1234), (3, 1.234)),
        ('n,b\n"1,000",0.5\n', (1000, 0.5), None),
    ],
)
def test_ambiguous_numbers_get_a_message(text, point, comma):
    code, rows, err = table(text)
    assert (code, rows[0]["upper"]) == (1, "")
    assert "line 2" in err
    assert "--decimal" in err
    for mark, meant in ("point", point), ("comma", comma):
        code, rows, _ = table(text, f"--cl 0.9 --decimal {mark}")
        assert (ends(rows)[0] == published_ends(*meant)) if meant else code == 1


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("n,b\n3,1.234\n", (3, 1.234)),
        ("n;b\n3;1,234\n3;0,5\n", (3, 1.234)),
        ("n;b;e\n3;1,234;0,5\n", (3, 1.234)),
        ("n;b\n1 234;1.200,5\n", (1234, 1200.5)),
        ('n,b\n"1,000,000","999,000.5"\n', (1e6, 999000.5)),
    ],
)
def test_numbers_that_the_file_settles(text, meant):
    assert ends(table(text)[1])[0] == published_ends(*meant)


@given(
    st.floats(0, 1e12), st.integers(0, 6), st.sampled_from([",.", ".,", " ,", "'."]), st.booleans()
)
def test_a_number_is_read_right_or_refused(value, places, marks, is_grouped):
    text = f"{value:{',' * is_grouped}.{places}f}".translate(str.maketrans(",.", marks))
    numbers, column = Numbers(None, ";"), [text, f"0{marks[1]}5"]
    numbers.learn([column], [])
    values, faults = numbers.read(column)
    assert "--decimal" in faults[0] if faults else values[0] == float(f"{value:.{places}f}")


def test_text_is_kept_and_stays_text():
    kept = ["a, b", 'say "hi"', "two\n# lines", " é ", "-12:30:00", "-1e-3", "x;y", "#7", ""]
    formulas = ["=1+1", "@x", "-cmd|x", "+A1", "-E1", "-1+2"]
    text = io.StringIO()
    lines = [["id", "lower", "n", "b"], *([cell, "x", 3, 1] for cell in kept + formulas)]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(lines)
    _, rows, _ = table(text.getvalue())
    assert [row["id"] for row in rows] == kept + ["'" + cell for cell in formulas]
    assert (rows[0]["lower"], float(rows[0]["lower_"])) == ("x", pytest.approx(0.10, abs=0.005))
    found = json.loads(jaxlim("table t.csv --cl 0.9 --json").out)
    assert [row["id"] for row in found] == kept + formulas


@pytest.mark.parametrize("cell", ["-E1", " =x", "-1+2"])
def test_one_formula_among_signed_numbers_is_found(cell):
    rows = table(f"id,n,b\n-1.5,3,1\n{cell},3,1\n+2e-3,3,1\n")[1]
    assert [row["id"] for row in rows] == ["-1.5", f"'{cell}", "+2e-3"]


def test_rows_that_may_not_be_what_they_seem_get_a_note():
    code, rows, err = table("id,n,b\n#7,3,1\na,3,1\nTotal,6,2\n")
    assert (code, len(rows)) == (0, 2)
    assert "line 2: it starts with #" in err
    assert "line 4: it looks like a row of totals" in err


@pytest.mark.parametrize(
    ("name", "quantity"),
    [
        ("Efficiency (%)", "efficiency"),
        ("signal eff", "efficiency"),
        ("eff_unc", "efficiency_error"),
        ("Uncertainty", "background_error"),
        ("sigma_b", "background_error"),
        ("tau", "tau"),
    ],
)
def test_a_column_that_may_bear_on_the_interval_is_not_passed_over(name, quantity):
    text = f"n,b,energy_error,{name}\n6,3,1,0.5\n"
    code, rows, err = table(text)
    assert (code, rows) == (2, []) and repr(name) in err
    rows = table(text, f"--cl 0.9 --column {quantity}=")[1]
    assert ends(rows)[0] == pytest.approx([0.15, 8.47], abs=0.005)


def test_counts_beside_off_counts_are_on_counts():
    rows = table("counts,counts_off,alpha,background\n6,2,0.5,1\n", PROFILE)[1]
    assert ends(rows)[0] == pytest.approx([1.4494, 10.0753], abs=1e-4)


def test_encodings():
    text = "id,n,b\nnébuleuse,6,3\n"
    for encoding in "cp1252", "utf-16":
        assert table(text.encode(encoding), f"--cl 0.9 --encoding {encoding}")[1] == table(text)[1]
    (row,) = table(text.encode("cp1252"))[1]
    assert row["id"].encode(errors="surrogateescape") == "nébuleuse".encode("cp1252")
    assert "--encoding utf-16" in table(text.encode("utf-16"))[2]


def test_columns_and_options():
    text = "seen,b,eff,b_err\n6,3,0.5,0\n"
    _, rows, _ = table(text, "--cl 0.9 --column n=seen")
    assert ends(rows)[0] / 2 == published_ends(6, 3)
    _, rows, _ = table(text, "--cl 0.9 --column n=seen --column efficiency=")
    assert ends(rows)[0] == published_ends(6, 3)
    _, rows, _ = table("x,sigma\n\N{MINUS SIGN}3,0.5\n", "--sigma 2 -m profile")
    assert ends(rows)[0] == pytest.approx([-4, -2])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", "", "no header"),
        ("a,b\n1,2\n", "", "no header"),
        ("n,bgd\n1,2\n", "", "no column background"),
        ("on,off\n1,2\n", "", "--alpha"),
        ("on,off,alpha,tau\n1,2,1,1\n", "", "--column tau="),
        ("on,off,alpha\n1,2,1\n", "--tau 2", "--column alpha="),
        ("n,count,b\n1,2,1\n", "", "both give n"),
        ("n,b\n1,2\n", "--column efficiency=e", "no column 'e'"),
        ("n,b\n1,2\n", "--tau 2", "does not apply"),
        ("n,b\n1,2\n", "--encoding morse", "not the name of an encoding"),
        ("n,b\n1,2\n", "--encoding utf-32", "not in the --encoding"),
        ("n,b\n1,2\n", "-m profile --toys 1000", "--toys does not apply"),
        ("n,b\n1,2\n", "-o t.csv", "would replace the input"),
        pytest.param("n,b\n1," + "2" * 200_000, "", "line 2 has 100,000", id="a long line"),
    ],
)
def test_files_that_are_refused(text, options, message):
    Path("t.csv").write_text(text)
    assert message in refusal(f"table t.csv --cl 0.9 {options}")


@pytest.mark.parametrize(
    ("text", "message"),
    [("n,b\n", "no rows"), ("n,b\n1,2\nb,n\n1,2\n", "line 3 is another header")],
)
def test_a_run_that_stops_leaves_the_output_as_it_was(text, message):
    Path("out.csv").write_text("earlier")
    code, _, err = table(text, "--cl 0.9 -o out.csv")
    assert (code, Path("out.csv").read_text()) == (2, "earlier")
    assert message in err
    assert sorted(path.name for path in Path().iterdir()) == ["out.csv", "t.csv"]


def test_a_pipe_with_progress_and_a_plot(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"n,b\n6,3\nx,3\n")))
    code, out, err = jaxlim("table - --cl 0.9 --progress -o out.tsv --plot out.svg")
    assert (code, out) == (1, "")
    assert "100%" in err
    assert pd.read_csv("out.tsv", sep="\t")["upper"][0] == pytest.approx(8.47, abs=0.005)
    assert "<svg" in Path("out.svg").read_text()


def test_many_rows_are_compiled_and_take_bounded_memory(monkeypatch):
    monkeypatch.setattr(reading, "BLOCK_ROWS", 1500)
    rng = np.random.default_rng(0)
    counts = np.column_stack([rng.poisson(8, (12_000, 2)), rng.uniform(0.1, 1, 12_000).round(4)])

    def peak(size):
        np.savetxt("t.csv", counts[:size], "%g", ",", header="on,off,alpha")
        tracemalloc.start()
        assert jaxlim(f"table t.csv {PROFILE} -o out.csv").code == 0
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    np.savetxt("t.csv", counts[:1500], "%g", ",", header="on,off,alpha")
    assert jaxlim(f"table t.csv {PROFILE} --checkpoint kept").code == 0
    assert 1.5 * peak(3000) > peak(12_000)
    found = pd.read_csv("out.csv")
    assert (found[["on", "off", "alpha"]].to_numpy() == counts).all()
    expected = np.array([profile(*row) for row in counts[::500]])
    assert found[["lower", "upper"]][::500].to_numpy() == pytest.approx(expected, abs=1e-6)
