"""The examples in the README and the manual run as they stand, and print what is shown.

Another processor rounds differently, and that can steer a seeded search elsewhere. So an output
must have exactly the words and lines that are shown, but:

- A percentage, or a fraction up to one, may be off by 0.02 and by one in its last digit. Any other
  number may be off by a tenth, apart from a count of rows. Spaces that align numbers are ignored.
- In a ranking of columns, those that nearly tie may change places, also with one that is left out.
- Which of several nearly equal networks a search chose is not compared; their scores are.

What a search with a time limit finds depends on the clock, so a page that runs one shows no output.

For scale: with the engine's tiles for AVX-512 and other BLAS kernels, on a processor without it,
fractions moved by up to 0.02, and other numbers by up to 6%.
"""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if "```python" in page.read_text("utf-8")]
UPDATE_OUTPUTS = runpy.run_path(str(ROOT / "docs/update_outputs.py"))

FRACTION_TOLERANCE = 0.02
RELATIVE_TOLERANCE = 0.1
NUMBER = re.compile(
    r"""
    [ ]* (?<![\w.])                                 # not the end of a name, such as float32
    ( [-+]? (?: \d{1,3} (?:,\d{3})+ | \d+ ) (?!\d)  # a comma may also part the cells of a CSV file
      (?! (?:,\d{3})* [ ]rows )
      (?: \.\d+ | \.(?=[ ]*[-\d\]]) )? %? )         # NumPy writes a whole number as 1.
    [ ]*
    """,
    re.VERBOSE,
)
# A line of a Series, as "tenure    0.31", or an item of a list, as "tenure (32%), ".
RANKED_COLUMN = re.compile(r"([a-z]\w*)(?: {2,}| \()(-?[\d.]+%?)(?:\n|\)(?:, )?)")
CHOSEN_BY_A_SEARCH = [
    (r"hidden units [\d-]+, \w+, [\d,]+ weights", "hidden units ..., ... weights"),
    (r"networks of \d+ of the", "networks of ... of the"),
    (r"(?m)^\d+ +(0\.\d+)(?: +[\d.]+)+ +(\w+)$", r"\1 ... \2"),  # a tuner's trial, and its engine
]


def outputs_of(text):
    return re.findall(r"```text\n(.*?)```", text, re.DOTALL)


def value_of(number):
    return float(number.rstrip("%").replace(",", "")) / (100 if "%" in number else 1)


def is_close(shown, printed):
    """Compare two numbers, as they are written."""
    if ("%" in shown) != ("%" in printed):
        return False
    tolerance = RELATIVE_TOLERANCE * abs(value_of(shown))
    if "%" in shown or ("." in shown and abs(value_of(shown)) <= 1):
        decimals = len(shown.rstrip("%").partition(".")[2]) + (2 if "%" in shown else 0)
        tolerance = FRACTION_TOLERANCE + 0.1 ** max(decimals, 2)
    return abs(value_of(printed) - value_of(shown)) <= tolerance + 1e-12


def is_in_ranking(name, number, ranking):
    """Tell whether `ranking` has this column's number, or could have left it out as too small."""
    if name in ranking:
        return is_close(number, ranking[name])
    sizes = [each.lstrip("-") for each in ranking.values()]
    cut_offs = ["0%", min(sizes, key=value_of)] if len(sizes) > 1 else ["0%"]
    return any(is_close(number.lstrip("-"), cut_off) for cut_off in cut_offs)


def parts_of(output):
    """Split an output into its texts, the numbers between them, and its ranking of columns."""
    for pattern, replacement in CHOSEN_BY_A_SEARCH:
        output = re.sub(pattern, replacement, output)
    parts = NUMBER.split(RANKED_COLUMN.sub("", output))
    return parts[::2], parts[1::2], dict(RANKED_COLUMN.findall(output))


def differences(shown, printed):
    """List how an output differs from the one that is shown, by the rules at the top."""
    texts, numbers, ranking = parts_of(shown)
    new_texts, new_numbers, new_ranking = parts_of(printed)
    if texts != new_texts:
        pairs = zip([*texts, ""], [*new_texts, ""], strict=False)
        return [next((pair for pair in pairs if pair[0] != pair[1]), "a number more or less")]
    return [
        *(pair for pair in zip(numbers, new_numbers, strict=True) if not is_close(*pair)),
        *(item for item in ranking.items() if not is_in_ranking(*item, new_ranking)),
        *(item for item in new_ranking.items() if not is_in_ranking(*item, ranking)),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES_WITH_EXAMPLES, ids=lambda page: page.stem)
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    all_shown = outputs_of(page.read_text("utf-8"))
    all_printed = outputs_of(UPDATE_OUTPUTS["with_outputs"](page))
    wrong = [
        f"{differences(shown, printed)}\nThe page shows:\n{shown}It printed:\n{printed}"
        for shown, printed in zip(all_shown, all_printed, strict=True)
        if differences(shown, printed)
    ]
    assert not wrong, "\n".join([*wrong, f"If that is right: python docs/update_outputs.py {page}"])


def test_no_output_that_is_shown_depends_on_the_clock():
    for page in PAGES_WITH_EXAMPLES:
        examples = UPDATE_OUTPUTS["EXAMPLE"].findall(page.read_text("utf-8"))
        run = "".join(code for language, code, output in examples if language == "python" or output)
        shows_output = any(output for _, _, output in examples)
        assert not (shows_output and re.search(r"time[-_]limit", run)), page


SAMPLE = """\
RMSE on 1,186 rows that the search never saw: 1,013 (R² 0.750)
  Its intervals hold 85% of these rows, in float32.
Columns that matter most: sqft (83%), zip (8%), city (2%), longitude (2%)
Winner: hidden units 40, silu, 3,761 weights. The model averages networks of 4 of the 12 candidates.
2,502435.08,sqft = 3117,-77396.9,
[[0.985 0.003 0.012]]
10  0.9770       3      128  0.0013    cpu
"""
SERIES = "internet_service   -0.094\ntenure              0.053\ncontract            0.053\n"


@pytest.mark.parametrize(
    ("shown", "old", "new"),
    [
        (SAMPLE, "1,013", "952.8"),
        (SAMPLE, "85%", "83%"),
        (SAMPLE, "city (2%), longitude (2%)", "longitude (3%)"),
        (SAMPLE, "40, silu, 3,761", "96-96, relu, 14,417"),
        (SAMPLE, "502435.08", "498000.1"),
        (SAMPLE, "0.985 0.003 0.012", "1.    0.    0.   "),
        (SAMPLE, "10  0.9770       3      128", "7   0.9762       1       96"),
        (SERIES, "tenure              0.053\ncontract ", "contract            0.054\ntenure   "),
    ],
    ids=lambda text: text[:12],
)
def test_what_rounding_can_change_is_allowed(shown, old, new):
    assert old in shown
    assert not differences(shown, shown.replace(old, new))


@pytest.mark.parametrize(
    ("shown", "old", "new"),
    [
        (SAMPLE, "never saw", "never met"),
        (SAMPLE, "float32", "float33"),
        (SAMPLE, "  Its", "Its"),
        (SAMPLE, "[[0.985 0.003 0.012]]\n", ""),
        (SAMPLE, "1,186 rows", "1,187 rows"),
        (SAMPLE, "1,013", "1,130"),
        (SAMPLE, "0.750", "0.720"),
        (SAMPLE, "85%", "81%"),
        (SAMPLE, "85%", "0.85"),
        (SAMPLE, "2,502435", "3,502435"),
        (SAMPLE, "-77396.9", "77396.9"),
        (SAMPLE, "zip (8%)", "beds (8%)"),
        (SAMPLE, "sqft (83%)", "sqft (75%)"),
        (SAMPLE, "0.9770", "0.9470"),
        (SAMPLE, "cpu", "keras"),
        (SERIES, "-0.094", " 0.094"),
        (SERIES, SERIES, ""),
    ],
    ids=lambda text: text[:12],
)
def test_a_changed_word_or_number_is_caught(shown, old, new):
    assert differences(shown, shown.replace(old, new))


def test_links_out_of_the_manual_lead_to_files():
    """MkDocs checks those within it."""
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("figures/*/README.md")]:
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / link).exists(), (page, link)
