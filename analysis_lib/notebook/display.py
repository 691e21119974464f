"""Prose that holds computed numbers, and sliders that leave a readable page behind."""

import re
from collections.abc import Callable
from inspect import cleandoc

from IPython.core.getipython import get_ipython
from IPython.display import Markdown, display


def say(text: str) -> None:
    """Show Markdown. Anything that came from a user goes through `literal` first."""
    display(Markdown(cleandoc(text)))


def literal(text: str) -> str:
    """Markdown that shows as this very text, whatever markup it looks like."""
    return re.sub(r"[^\w ,.;'/%=-]|_", lambda match: f"&#{ord(match[0])};", text)


def is_live() -> bool:
    """Whether a person is at the notebook. Batch runners tell the kernel that nobody can type."""
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and kernel.get_parent()["content"].get("allow_stdin", False)


def explore(draw: Callable[..., object], **ranges: tuple[float, float, float]) -> None:
    """A slider for each argument of `draw`, given as (lowest, highest, step).

    Call `draw` once yourself beforehand: that is the figure on the static page, and an error in
    a slider's callback would not stop a batch run.
    """
    if not is_live():
        say(f"*Run this cell in JupyterLab to move {' and '.join(ranges)} with a slider.*")
        return
    from ipywidgets import interactive

    sliders = interactive(draw, **ranges)  # it shows the figures that `draw` leaves open
    for slider in sliders.kwargs_widgets:
        slider.continuous_update = False
        slider.readout_format = ".3g"
    display(sliders)
