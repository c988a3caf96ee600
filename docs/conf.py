"""The manual as a site: `make docs` builds it."""

import os

import streammetrics

os.environ.setdefault("KERAS_BACKEND", "torch")  # Keras cannot be imported without one.

project = "streammetrics"
release = streammetrics.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinx_copybutton",
]
templates_path = ["_templates"]
myst_heading_anchors = 4
default_role = "literal"

autosummary_context = {"public_names": streammetrics.__all__}
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"
