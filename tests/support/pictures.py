"""Reading pictures back, for the tests of the plots and the report."""

import io
from xml.etree import ElementTree

import matplotlib
from matplotlib.figure import Figure

AWKWARD_LABELS = ["$5 or $6", r"$\broken{$", "_hidden", "<b>&amp;", "=1+1", "{{ 7 * 7 }}"]


def new_axes():
    return Figure().add_subplot()


def svg_texts(svg):
    """Each piece of text that an SVG shows whole. Matplotlib breaks a formula into single glyphs."""
    return {element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")}


def drawn_texts(ax):
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(buffer, format="svg")
    return svg_texts(buffer.getvalue())
