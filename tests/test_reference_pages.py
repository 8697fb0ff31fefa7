"""The reference covers every public name, and the site shows a chapter's source."""

import re

import pytest
from fastcore.nbio import read_nb
from nbdev.processors import FilterDefaults

import bayesselect
from bayesselect.families.registry import ALL_FAMILIES
from site_tools import NOTEBOOKS, PLACEHOLDER, Entries, signature, table

PAGES = sorted((NOTEBOOKS / "reference").glob("*.ipynb"))


def prose(page):
    return "\n\n".join(cell.source for cell in read_nb(page).cells if cell.cell_type == "markdown")


def entries(page):
    return [name for kind, name in PLACEHOLDER.findall(prose(page)) if kind == "entry"]


def test_every_public_name_has_one_entry():
    assert sorted(name for page in PAGES for name in entries(page)) == sorted(bayesselect.__all__)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_is_in_the_index_with_its_names_and_can_be_filled_in(page):
    (row,) = [line for line in (NOTEBOOKS / "reference.qmd").read_text().splitlines() if page.name in line]
    assert all(f"`{name}`" in row for name in entries(page))
    filled = Entries().fill(prose(page))
    assert "{{" not in filled
    assert all(f"{{#{name}}}" in filled for name in entries(page))


def test_an_entry_has_the_attributes_and_methods_of_its_class():
    entry = Entries().fill("{{entry Report}}")
    assert all(f"| `{name}` |" in entry for name in ["selected", "methods", "findings", "projection"])
    assert "effects(prob: float = 0.9) -> pd.DataFrame" in entry


def test_every_family_is_listed():
    (page,) = [page for page in PAGES if "families" in page.name]
    assert all(f"`{name}`" in prose(page) for name in ALL_FAMILIES)


def test_a_comment_stays_with_its_argument_when_the_formatter_wraps_it():
    # fmt: off
    def fit(
        self,
        rows: "Path",  # noqa: F821
        prob: int
        | float = 0.9,  # The mass
        *,
        seed=None,
        **options: object,  # For the sampler
    ) -> list[str]:  # The terms
        ...
    # fmt: on
    assert signature(fit, "fit").splitlines()[2:] == [
        "    prob: int | float = 0.9,  # The mass",
        "    *,",
        "    seed = None,",
        "    **options: object,  # For the sampler",
        ") -> list[str]  # The terms",
    ]


def test_a_missing_table_is_an_error():
    with pytest.raises(ValueError, match="no table"):
        table("core/03_diagnostics.ipynb", "Colour")


def test_a_chapter_shows_its_source_in_order_and_hides_the_rest():
    path = NOTEBOOKS / "core/07_psis.ipynb"
    code = [cell for cell in read_nb(path).cells if cell.cell_type == "code"]
    exported = [cell for cell in code if cell.directives.keys() & {"export", "exporti"}]
    hidden = [cell for cell in code if "hide" in cell.directives]
    assert exported and hidden
    page = read_nb(path)
    FilterDefaults()(page)
    shown = [cell.source for cell in page.cells]

    def body(source):
        return re.sub(r"^#\|.*\n", "", source, flags=re.MULTILINE)

    assert [body(text) for text in shown if "classes: exported" in text] == [body(c.source) for c in exported]
    assert not any(body(cell.source) in text for cell in hidden for text in shown)
    assert not any("default_exp" in text for text in shown)
