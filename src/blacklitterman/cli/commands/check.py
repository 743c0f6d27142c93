"""The ``bl check`` command."""

from blacklitterman.cli.console import SpecPath, print_output
from blacklitterman.formatting.renderers import render_text


def check_spec(path: SpecPath) -> None:
    """Print how a spec is interpreted, and report every error."""
    from blacklitterman.config.checker import check_spec_file
    from blacklitterman.config.schema_errors import combine_errors
    from blacklitterman.config.summary import build_check_blocks

    result = check_spec_file(path)
    print_output(
        render_text(build_check_blocks(result)), "" if result.errors else "No problems found."
    )
    if result.errors:
        raise combine_errors(result.errors)
