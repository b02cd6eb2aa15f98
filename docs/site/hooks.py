"""MkDocs hooks. Pages are written for a git host, and these make them work as a site too.

Files outside docs/ become pages, links are pointed at those, and formulas are drawn as SVG, so
that the site needs no scripts or fonts from other hosts.
"""

import ast
import html
import json
import posixpath
import re
from pathlib import Path

import ziamath
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
PROBLEMS = sorted(ROOT.glob("problems/[!_]*.py"))
CODE = r"^```\w*\n.*?^```$|`[^`\n]*`"
FORMULA = re.compile(
    rf"^```math\n(.*?)^```$|{CODE}|\$\$(.*?)\$\$|\$([^$\n]+)\$", re.MULTILINE | re.DOTALL
)
LINK = re.compile(rf"{CODE}|\]\(([^):#\s]+)(#[^)]*)?\)", re.MULTILINE | re.DOTALL)
PLACES = {}  # for each page from outside docs/, its folder in the repository

ziamath.config.svg2 = False  # glyphs as plain paths, since ids would repeat within a page


def page_of(path):
    """The page that shows a file or a folder of the repository."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    if (ROOT / path).is_dir():
        return f"{path}/index.md"
    return "index.md" if path == "README.md" else path.removesuffix(".md") + ".md"


def fenced(text, language="text"):
    return f"```{language}\n{text.rstrip()}\n```"


def table_row(row):
    # A git host removes the backslash from a bar in code, and Python-Markdown does not.
    row = re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row)
    return re.sub(r"(?<=\| )[\d.]+e-\d+(?= \|)", r'<span class="number">\g<0></span>', row)


def notebook(path):
    parts = []
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        source = "".join(cell["source"])
        parts.append(fenced(source, "python") if cell["cell_type"] == "code" else source)
        for output in cell.get("outputs", ()):
            data = output.get("data", {"text/plain": output.get("text", "")})
            if "image/png" in data:
                picture = "".join(data["image/png"]).replace("\n", "")
                parts.append(f'<img alt="A plot" src="data:image/png;base64,{picture}">')
            elif text := "".join(data.get("text/plain", "")).strip():
                parts.append(f'<pre class="output">{html.escape(text)}</pre>')
    return "\n\n".join(parts)


def outside_pages():
    """The Markdown of each, by its path in the repository."""
    pages = {name: (ROOT / name).read_text("utf-8") for name in ("README.md", "CHANGELOG.md")}
    pages["LICENSE"] = "# Licence\n\n" + fenced((ROOT / "LICENSE").read_text("utf-8"))
    pages["notebooks"] = "# Notebooks\n\nTo run one, open its file in `notebooks/`.\n\n"
    pages["problems"] = "# Example problems\n\nSolve one with `pinn solve problems/NAME.py`.\n\n"
    for path in NOTEBOOKS:
        pages[f"notebooks/{path.name}"] = text = notebook(path)
        pages["notebooks"] += f"1. [{text.splitlines()[0].lstrip('# ')}]({path.name})\n"
    for path in PROBLEMS:
        summary = ast.get_docstring(ast.parse(path.read_text("utf-8"))).split("\n\n")[0]
        pages["problems"] += f"- [`{path.stem}`]({path.name}): {' '.join(summary.split())}\n"
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    linked = {ROOT / name for name in re.findall(r"\]\(\.\./([^)]+\.py)\)", manual)}
    for path in filter(Path.exists, {*PROBLEMS, *linked}):  # MkDocs reports the missing ones
        name = path.relative_to(ROOT).as_posix()
        pages[name] = f"# {name}\n\n{fenced(path.read_text('utf-8'), 'python')}"
    return pages


def on_config(config):
    examples = next(entry["Examples"] for entry in config.nav if "Examples" in entry)
    paths = ["notebooks", *(f"notebooks/{path.name}" for path in NOTEBOOKS), "problems"]
    examples[:] = map(page_of, paths)


def on_files(files, config):
    for path, text in outside_pages().items():
        PLACES[page_of(path)] = path if (ROOT / path).is_dir() else posixpath.dirname(path)
        files.append(File.generated(config, page_of(path), content=text))


def on_page_markdown(markdown, page, **_):
    here = page.file.src_uri

    def link(match):
        if match[1] is None:
            return match[0]
        path = posixpath.normpath(posixpath.join(PLACES.get(here, "docs"), match[1]))
        target = posixpath.relpath(page_of(path), posixpath.dirname(here) or ".")
        return f"]({target}{match[2] or ''})"

    def formula(match):
        if match.lastindex is None:
            return match[0]
        latex, is_inline = " ".join(match[match.lastindex].split()), match.lastindex == 3
        svg = ziamath.Latex(latex, size=18, inline=is_inline, color="currentColor").svg()
        tag = "span" if is_inline else "div"
        drawn = f'<{tag} class="formula" role="img" aria-label="{html.escape(latex)}">{svg}</{tag}>'
        return drawn if is_inline else f"\n\n{drawn}\n\n"

    if here.endswith(".py.md") or here == "LICENSE.md":
        page.meta["search"] = {"exclude": True}  # or they would crowd out the manual
    elif here.startswith("notebooks/"):
        page.meta["search"] = {"boost": 0.3}
    markdown = re.sub(r"(?m)^\|.*", lambda row: table_row(row[0]), markdown)
    return FORMULA.sub(formula, LINK.sub(link, markdown))
