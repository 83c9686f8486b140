"""The shell of every page: one HTML file that needs no network, and can't reach one."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from ..harness.errors import UsageError
from ..harness.files import write_atomic

PAGES = Path(__file__).with_name("pages")


def render_page(name: str, *, title: str, scripts: Sequence[str] = (), **variables: object) -> str:
    """Fill `pages/NAME`, which extends `base.j2`, escaping every value.

    `scripts` are the only code that the page may run. They are put at its end, in order. Pass data to them as
    `<script type="application/json" id="data">{{ data | tojson }}</script>`.
    """
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(PAGES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    # A browser hashes a script as it parsed it, with plain line ends.
    scripts = [script.replace("\r\n", "\n").replace("</script", r"<\/script") for script in scripts]
    hashes = [f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" for script in scripts]
    allowed = " ".join(hashes) or "'none'"
    policy = (
        f"default-src 'none'; script-src {allowed}; style-src 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; form-action 'none'"
    )
    return environment.get_template(name).render(
        variables, title=title, content_policy=policy, scripts=[Markup(script) for script in scripts]
    )


def write_page(path: Path, html: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(path, html)
    except OSError as error:
        raise UsageError(f"Can't write the page {path}: {error.strerror}. Give another path to --html.") from error
