"""The ``radcomp`` command. Commands import JAX only when they run, so that ``--help`` is instant."""

import sys
import warnings
from collections.abc import Sequence

import click

from radcomp import __version__
from radcomp.cli import audit, bound, estimate, generalization, sweep, verify
from radcomp.cli.output import fail, notice
from radcomp.errors import InputError


@click.group(
    commands=[module.command for module in (estimate, sweep, audit, bound, generalization, verify)],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="radcomp")
def group() -> None:
    """Measure the Rademacher complexity of a function class on your data. Try: radcomp estimate digits"""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit with 0 when done, 1 on a failed verification and 2 on bad input."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: notice(f"Warning: {message}")
            sys.exit(group.main(arguments, "radcomp", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
        sys.exit(0)
    except click.ClickException as error:
        fail(error.format_message())
    except InputError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except click.Abort:
        fail("interrupted.", 130)
