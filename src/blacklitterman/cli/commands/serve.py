"""The ``bl serve`` command."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from blacklitterman.cli.console import MandateOption, SpecPath, load_spec, print_output


def serve_spec(
    path: SpecPath,
    mandate_name: MandateOption = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port. The default is any free port.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, if run from a terminal.")] = True,
) -> None:
    """Serve a page that recomputes the portfolio as you edit the views and limits."""
    import threading
    import webbrowser

    from blacklitterman.web.access import AccessTokens
    from blacklitterman.web.server import (
        LOOPBACK_ADDRESS,
        create_application,
        create_server,
        open_listener,
    )

    tokens = AccessTokens()
    app = create_application(load_spec(path, None), tokens, mandate_name)
    with open_listener(port) as listener, suppress(KeyboardInterrupt):
        origin = f"http://{LOOPBACK_ADDRESS}:{listener.getsockname()[1]}"
        print_output(
            f"Serving {path.name} at {origin}/{tokens.page}/\n"
            "Only Save changes the file. Press Ctrl+C to stop."
        )
        if browser and sys.stdout.isatty():
            url = f"{origin}/{tokens.create_launch_token()}/"
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
        create_server(app).run([listener])
