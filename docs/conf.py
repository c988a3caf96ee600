"""The manual as a site: `make docs` builds it."""

import streammetrics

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

autosummary_ignore_module_all = False
autodoc_typehints = "description"
autodoc_typehints_description_target = "documented"
autodoc_mock_imports = ["keras"]  # It cannot be imported until a back end is chosen.
napoleon_use_ivar = True

html_theme = "furo"
html_title = f"{project} {release}"
html_show_copyright = False
copybutton_exclude = ".linenos, .gp, .go"
