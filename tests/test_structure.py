"""The package's layers: who may import whom, and what stays private."""

import ast
import re
import sys
from collections import defaultdict
from configparser import ConfigParser
from functools import cache
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import bayesselect
from bayesselect.families.registry import FAMILIES

ROOT = Path(bayesselect.__file__).parent
FOUNDATIONS = ["core", "families", "model", "adapters"]
SUBJECTS = ["averaging", "projection", "comparison", "importance"]
PACKAGES = [*FOUNDATIONS, *SUBJECTS, "selection", "report"]
NOTEBOOKS = Path(__file__).parent.parent / "nbs"
FOLDERS = sorted(
    {
        str(path.parent.relative_to(NOTEBOOKS))
        for name in PACKAGES
        for path in (NOTEBOOKS / name).rglob("*.ipynb")
        if ".ipynb_checkpoints" not in path.parts
    }
)
MOST_CHAPTERS = 18
# Loaded only for a model that came from one of them
FRAMEWORKS = {
    "catboost",
    "keras",
    "lightgbm",
    "statsmodels",
    "tensorflow_decision_forests",
    "torch",
    "xgboost",
    "ydf",
}


def allowed(package):
    """The packages that one may import. No subject imports another."""
    return {package, *(FOUNDATIONS if package in SUBJECTS else PACKAGES[: PACKAGES.index(package)])}


@cache
def nodes(package):
    trees = {path: ast.parse(path.read_text()) for path in (ROOT / package).rglob("*.py")}
    assert trees
    return [(path.relative_to(ROOT.parent), node) for path, tree in trees.items() for node in ast.walk(tree)]


def imports(package):
    """Each name that a package imports, as its file and the parts of its full dotted name."""
    for path, node in nodes(package):
        if isinstance(node, ast.Import):
            yield from ((path, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = list(path.parts[: -node.level]) if node.level else []
            module = base + (node.module.split(".") if node.module else [])
            yield from ((path, [*module, alias.name]) for alias in node.names)


@cache
def imported_modules():
    """The modules of ours that each one imports, in functions and for type checkers too."""
    modules = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts) for path in ROOT.rglob("*.py")}
    graph = defaultdict(set)
    for package in PACKAGES:
        for path, name in imports(package):
            graph[".".join(path.with_suffix("").parts)] |= modules & {".".join(name), ".".join(name[:-1])}
    return graph


def chapters(folder):
    return sorted((NOTEBOOKS / folder).glob("*.ipynb"))


def is_private(name):
    return isinstance(name, str) and name.startswith("_") and not name.startswith("__")


def private_definitions(package):
    names = set()
    for _, node in nodes(package):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            names.add(getattr(node, "attr", getattr(node, "id", None)))
    return set(filter(is_private, names))


def private_reads(package):
    """Private attributes that a package reads from anything but `self`, with a dot or by their name."""
    for path, node in nodes(package):
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) not in ("self", "cls"):
            name = node.attr
        elif isinstance(node, ast.Call) and getattr(node.func, "id", None) in ("getattr", "hasattr"):
            name = getattr(node.args[1], "value", None)
        else:
            continue
        if is_private(name):
            yield path, name


def test_every_package_has_a_place():
    assert {path.parent.name for path in ROOT.glob("*/__init__.py")} == set(PACKAGES)


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_point_one_way(package):
    ours = [(path, name) for path, name in imports(package) if name[0] == "bayesselect" and len(name) > 1]
    assert ours
    assert not [(path, name) for path, name in ours if name[1] not in allowed(package)]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_private_name_is_imported_from_another_package(package):
    foreign = [name for _, name in imports(package) if name[0] == "bayesselect" and name[1:2] != [package]]
    assert not [name for name in foreign if any(map(is_private, name))]


@pytest.mark.parametrize("package", PACKAGES)
def test_no_private_attribute_of_another_package_is_read(package):
    foreign = set().union(*map(private_definitions, PACKAGES)) - private_definitions(package)
    assert not [(path, name) for path, name in private_reads(package) if name in foreign]


@pytest.mark.parametrize("package", sorted(set(PACKAGES) - {"families", "adapters"}))
def test_only_families_and_adapters_test_a_family_by_name(package):
    comparisons = [(path, node) for path, node in nodes(package) if isinstance(node, ast.Compare)]
    for path, comparison in comparisons:
        texts = {node.value for node in ast.walk(comparison) if isinstance(node, ast.Constant)}
        assert not texts & set(FAMILIES), f"{path}:{comparison.lineno}"


@pytest.mark.parametrize("package", PACKAGES)
def test_no_fixture_is_shipped(package):
    assert not [
        path for path, name in imports(package) if name[0] in ("tests", "pytest") or "testing" in name
    ]


def test_every_library_that_is_imported_is_declared_with_a_lower_bound():
    settings = ConfigParser()
    settings.read(NOTEBOOKS.parent / "settings.ini")
    declared = set(re.findall(r"([\w-]+)>=", settings["DEFAULT"]["requirements"]))
    libraries = {name[0] for package in PACKAGES for _, name in imports(package)}
    libraries -= {"bayesselect", *sys.stdlib_module_names, *FRAMEWORKS}
    providers = packages_distributions()
    needed = {providers.get(name, [name])[0].lower().replace("_", "-") for name in libraries}
    assert not needed - declared


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_has_few_chapters(folder):
    assert len(chapters(folder)) <= MOST_CHAPTERS


@pytest.mark.parametrize("folder", FOLDERS)
def test_chapters_are_numbered_plainly(folder):
    numbers = [path.name.partition("_")[0] for path in chapters(folder)]
    assert numbers == [f"{number:02}" for number in range(1, len(numbers) + 1)]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_chapter_imports_no_later_one_in_its_folder(folder):
    exports = [re.search(r"default_exp ([\w.]+)", path.read_text()) for path in chapters(folder)]
    modules = [f"bayesselect.{export[1]}" for export in exports]
    for position, module in enumerate(modules):
        assert not imported_modules()[module] & set(modules[position + 1 :]), module


def test_imports_form_no_circle():
    TopologicalSorter(imported_modules()).prepare()  # Raises an error that lists the circle


def test_a_class_name_has_one_meaning():
    homes = defaultdict(list)
    for package in PACKAGES:
        for path, node in nodes(package):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(path))
    assert not {name: paths for name, paths in homes.items() if len(paths) > 1}
