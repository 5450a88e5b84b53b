"""Sphinx settings for `make docs`.

The source folder is the repository's root, so that the links that work on a git host also work in the site. The pages
are plain Markdown: the navigation and the two references are appended to them here.
"""

import re
import shutil
import sys
from pathlib import Path

import radcomp

sys.path.insert(0, str(Path(__file__).parent))
import references

project = "radcomp"
release = radcomp.__version__
extensions = ["mathml", "myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/*/*.md", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build"]
myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]
html_math_renderer = "mathml"
highlight_language = "text"
smartquotes_action = "D"  # dashes only: the quotes of a string stay straight
nb_execution_mode = "off"
nb_merge_streams = True

autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"radcomp {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_show_copyright = False


def tree(text, caption=""):
    """The pages that the tables in ``text`` list, for the sidebar."""
    pages = re.findall(r"^\| \[(.*?)\]\((.*?)\)", text, re.MULTILINE)
    entries = "\n".join(f"{title} <{path}>" for title, path in pages)
    return f"```{{toctree}}\n:hidden:\n{caption and f':caption: {caption}'}\n\n{entries}\n```"


def navigation(readme):
    """A group in the sidebar for each table under the README's heading "The manual"."""
    manual = readme.split("\n## The manual\n")[1].split("\n## ")[0]
    return "\n\n".join(tree(group, group.splitlines()[0]) for group in manual.split("\n### ")[1:])


def append_generated(app, page, source):
    if page == root_doc:
        source[0] += "\n" + navigation(source[0])
    elif page.endswith("/README"):
        source[0] += "\n" + tree(source[0])
    elif page == "docs/api":
        source[0] += "\n" + references.api()
    elif page == "docs/commands":
        source[0] += "\n" + references.commands()


def add_index(app, error):
    """A web server looks for index.html."""
    if error is None and app.builder.name == "html":
        shutil.copy(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", append_generated)
    app.connect("autodoc-process-docstring", references.as_restructured_text, priority=400)  # before Napoleon
    app.connect("autodoc-process-signature", references.with_result_type)
    app.connect("build-finished", add_index)
