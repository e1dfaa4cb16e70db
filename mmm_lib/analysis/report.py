"""From plain data to words and pages, through the templates."""

import io
import math
import re
import textwrap
import tomllib
from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ALPHA = 0.05
ALSO_PNG = ("accuracy", "_predictions", "_importance")
MEDIA_TYPES = {"png": "image/png", "svg": "image/svg+xml"}


def simulated_label(data: bool, sources: bool) -> str:
    parts = [
        part for part, simulated in {"data": data, "source models": sources}.items() if simulated
    ]
    return f"Simulated {' and '.join(parts)}" if parts else ""


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 78, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def _listed(items: Iterable[object], conjunction: str = "and") -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _known(value: object) -> bool:
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def _number(value: float | None, spec: str = "z.2f") -> str:
    return format(value, spec) if _known(value) else "n/a"


def _on_scale(value: float, largest: float) -> str:
    """With the decimals that give `largest` three digits, so that a column lines up."""
    decimals = 2 - math.floor(math.log10(abs(largest))) if largest else 0
    return _number(value, f"z.{max(decimals, 0)}f")


def _squeezed(text: str) -> str:
    """Text whose line breaks were only layout."""
    return re.sub(r" (?=[,.;:](?: |$))", "", " ".join(text.split()))


def _p(value: float) -> str:
    return _number(value, ".1g" if value < 0.00095 else ".3f")


def _counted(count: int, one: str, several: str = "") -> str:
    return f"{count:,} {one if count == 1 else several or one + 's'}"


@cache
def _templates() -> jinja2.Environment:
    # A page never imports a text template's macros: Jinja would trust their output as markup.
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mmm_lib.analysis"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"listed": _listed, "number": _number, "p": _p}
    environment.filters |= {"on_scale": _on_scale, "squeezed": _squeezed}
    environment.filters |= {"counted": _counted, "wrapped": wrapped}
    environment.tests["known"] = _known
    environment.globals["ALPHA"] = ALPHA
    return environment


def render(template: str, /, **facts: Any) -> str:
    return _templates().get_template(f"{template}.jinja").render(facts).strip()


def paragraphs(template: str, /, **facts: Any) -> list[str]:
    """The parts of a text template between blank lines, each as one line."""
    parts = map(_squeezed, render(f"{template}.txt", **facts).split("\n\n"))
    return [part for part in parts if part]


def references(text: str) -> list[str]:
    """The full reference of each work that `text` cites, as in "Haufe et al. 2014"."""
    known = tomllib.loads((files(__package__) / "templates/references.toml").read_text("utf-8"))
    cited = re.sub(r"[(),]", "", text)
    return sorted((full for key, full in known.items() if key in cited), key=str.casefold)


def figure_stem(number: int, phenotype: str) -> str:
    return f"{number}_" + re.sub(r"\W+", "_", phenotype, flags=re.ASCII)[:60]


def marked(figure: "Figure", label: str) -> "Figure":
    """The figure with its `simulated_label`, if it has one."""
    if label:
        figure.suptitle(label, x=0.995, ha="right", color="#9a3412", size=9, weight="bold")
    return figure


@dataclass(frozen=True, eq=False)
class Report:
    """A page, and its figures. Each figure is drawn once, when it is first needed.

    Attributes
    ----------
    template : str
    facts : dict
        Plain data for the template.
    figures : dict
        For each file stem, what draws the figure. All become SVG, and those of `ALSO_PNG`, PNG too.
    """

    template: str
    facts: Mapping[str, Any]
    figures: Mapping[str, Callable[[], "Figure"]]

    @cached_property
    def images(self) -> dict[str, bytes]:
        """The content of each figure's files, by name."""
        import matplotlib

        images = {}
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "mmm"}):
            for stem, draw in self.figures.items():
                figure = draw()
                if (engine := figure.get_layout_engine()) is not None:
                    engine.execute(figure)  # once, where saving would do it for each format
                    figure.set_layout_engine(None)
                for kind in ["svg", "png"] if stem.endswith(ALSO_PNG) else ["svg"]:
                    figure.savefig(
                        file := io.BytesIO(), format=kind, dpi=200, metadata={"Date": None}
                    )
                    images[f"{stem}.{kind}"] = file.getvalue()
        return images

    def html(self) -> str:
        """The whole page, which needs no other file."""

        def image(stem: str, kind: str) -> str:
            content = b64encode(self.images[f"{stem}.{kind}"]).decode()
            return f"data:{MEDIA_TYPES[kind]};base64,{content}"

        return render(f"{self.template}.html", image=image, **self.facts)

    def frame(self) -> str:
        """The page for a notebook, in a frame that keeps their styles apart."""
        return (
            f'<iframe srcdoc="{escape(self.html())}" title="Report" '
            'style="width:100%;height:44rem;border:1px solid #d5d9de"></iframe>'
        )
