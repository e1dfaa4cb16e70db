"""What the chapters use to put computed numbers, figures and tables on the page."""

from base64 import b64encode
from html import escape
from io import BytesIO

import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

_GLUE = "application/papermill.record/"  # the prefix of the outputs that MyST-NB pastes into prose


def _record(key: str, bundle: dict[str, str]) -> None:
    hidden = {_GLUE + kind: content for kind, content in bundle.items()}
    display(hidden, raw=True, metadata={"scrapbook": {"name": key, "mime_prefix": _GLUE}})


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.3f}"
    return f"{value:,}" if pd.api.types.is_integer(value) else str(value)


def glue(**values: object) -> None:
    """Let the prose quote each value by its name, with the ``glue:text`` role.

    Floats get three decimals and integers a thousands separator; pass text for another form.
    JupyterLab does not fill in the prose, so the values are printed too.
    """
    texts = {key: _as_text(value) for key, value in values.items()}
    for key, text in texts.items():
        _record(key, {"text/plain": repr(text)})
    print("\n".join(f"{key}: {text}" for key, text in texts.items()))


def show(figure: Figure, caption: str, *, alt: str, key: str | None = None) -> None:
    """Display a figure with its caption and alt text. With `key`, other pages can paste it."""
    png = BytesIO()
    figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
    html = (
        f'<figure class="mmm"><img src="data:image/png;base64,{b64encode(png.getvalue()).decode()}"'
        f' alt="{escape(alt)}" style="max-width:100%;width:{figure.get_figwidth() * 100:.0f}px">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
    bundle = {"text/html": html, "text/plain": "<Figure>"}
    display(bundle, raw=True)
    if key is not None:
        _record(key, bundle)


def table(
    frame: pd.DataFrame,
    caption: str,
    *,
    decimals: int = 3,
    index: bool = True,
    simulated: bool = False,
) -> None:
    """Display a whole table with its caption. nbval compares the numbers as they are shown."""

    def number(value: float) -> str:
        return f"{value:z.{decimals}f}"

    caption += " Simulated data." * simulated
    kind = "text" if frame.select_dtypes("number").empty else None
    options = {"float_format": number, "na_rep": "n/a", "index": index}
    with pd.option_context("display.max_colwidth", None):
        html = frame.to_html(border=0, classes=kind, **options).replace("\\n", "<br>")
        text = frame.to_string(**options)
    html = (
        f'<figure class="mmm"><figcaption>{escape(caption)}</figcaption><div>{html}</div></figure>'
    )
    display({"text/html": html, "text/plain": text}, raw=True)
