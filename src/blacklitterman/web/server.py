"""The web application. Each request posts the whole form."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from importlib import resources
from pathlib import Path

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from blacklitterman.config.risk_loader import run_risk_analysis
from blacklitterman.config.spec import Spec
from blacklitterman.errors import Error, InputError
from blacklitterman.optimization.portfolio import Portfolio
from blacklitterman.reporting.html.allocation_report import (
    create_robustness_analysis,
    format_title,
    render_allocation_report,
)
from blacklitterman.reporting.html.document import build_chart_script, read_static_file
from blacklitterman.reporting.plots.theme import Json
from blacklitterman.solvers.cancellation import ComputationCancelled, cancel_on_event
from blacklitterman.web import panels
from blacklitterman.web.access import AccessMiddleware, AccessTokens
from blacklitterman.web.field_errors import convert_error, run_form, validate_no_pending_entry
from blacklitterman.web.forms import FieldError, Form, FormError, StrictModel
from blacklitterman.web.workspace import Workspace

LOOPBACK_ADDRESS = "127.0.0.1"
# Bounds the memory that one request can use.
_MAX_BODY_BYTES = 2**23
_SCRIPT_NAMES = ("live.js", "fields.js", "requests.js", "results.js", "session.js")


class _PinRequest(StrictModel):
    form: Form
    pinned: Form


class _MandateRequest(StrictModel):
    form: Form
    name: str


def create_application(
    spec: Spec, tokens: AccessTokens, mandate_name: str | None = None
) -> Starlette:
    """Return the application for `spec`. An error that no field can correct is raised here."""
    if mandate_name is not None:
        spec.select_mandate(mandate_name)
    api = _Api(Workspace(spec, mandate_name), format_title(spec))
    api.open_page()
    form_handlers: dict[str, Callable[[Form], Json]] = {
        "result": partial(api.render_form, panels.build_live_update),
        "explanation": partial(api.render_form, _render_explanation),
        "report": api.render_report,
        "spec": api.render_spec,
        "draft": api.store_draft,
        "status": lambda _: {"fileRevision": api.workspace.read_file_revision()},
        "save": lambda form: {"layout": api.workspace.save_form(form).build_layout()},
        "file": lambda form: {"layout": api.workspace.open_file(form.mandate_name).build_layout()},
    }
    form_handlers |= {
        f"panel/{name}": partial(api.render_form, partial(panels.build_collapsible_panel, name))
        for name in panels.COLLAPSIBLE_PANELS
    }
    endpoints = {path: _create_endpoint(Form, handler) for path, handler in form_handlers.items()}
    endpoints["panel/pin"] = _create_endpoint(_PinRequest, api.render_pin_panel)
    endpoints["mandate"] = _create_endpoint(_MandateRequest, api.select_mandate)
    static_responses = {
        "": HTMLResponse(_read_asset("index.html")),
        "live.css": Response(
            read_static_file("page.css") + _read_asset("live.css"), media_type="text/css"
        ),
        "charts.js": Response(build_chart_script(), media_type="text/javascript"),
        **{
            name: Response(_read_asset(name), media_type="text/javascript")
            for name in _SCRIPT_NAMES
        },
    }
    prefix = f"/{tokens.page}/"
    routes = [
        Route(f"{prefix}start", lambda _: _build_response(api.open_page)),
        *(Route(prefix + path, item, methods=["POST"]) for path, item in endpoints.items()),
        *(Route(prefix + path, item, methods=["GET"]) for path, item in static_responses.items()),
    ]
    middleware = [Middleware(AccessMiddleware, tokens)]
    return Starlette(routes=routes, middleware=middleware, max_body_size=_MAX_BODY_BYTES)


class _Api:
    """The handlers of the page's requests."""

    def __init__(self, workspace: Workspace, title: str) -> None:
        self.workspace, self.title = workspace, title

    def open_page(self) -> Json:
        """Return the draft if there is one, and otherwise the form of the file."""
        workspace = self.workspace
        draft = workspace.read_draft()
        editor = workspace.get_editor(draft) if draft else workspace.open_file()
        return {
            "title": self.title,
            "file": workspace.path.stem,
            "fileRevision": workspace.read_file_revision(),
            "layout": editor.build_layout(),
            "form": (draft or editor.initial_form).model_dump(),
        }

    def render_form(self, render: Callable[[Spec, Portfolio], Json], form: Form) -> Json:
        editor = self.workspace.get_editor(form)
        try:
            return render(*run_form(editor, form))
        except Error as error:
            raise FormError(convert_error(editor, form, error)) from None

    def render_report(self, form: Form) -> Json:
        validate_no_pending_entry(form)
        spec, portfolio = run_form(self.workspace.get_editor(form), form)
        analysis, trades = create_robustness_analysis(spec, portfolio), spec.trades(portfolio)
        risk = run_risk_analysis(spec, portfolio)
        return {"text": render_allocation_report(analysis, self.title, trades, spec.notes(), risk)}

    def render_spec(self, form: Form) -> Json:
        _, spec = self.workspace.export_form(form)
        # The download may be saved in any directory, so its paths must be absolute.
        return {"text": spec.to_toml(Path(self.workspace.path.resolve().anchor))}

    def render_pin_panel(self, request: _PinRequest) -> Json:
        pinned, current = (
            run_form(self.workspace.get_editor(form), form)
            for form in (request.pinned, request.form)
        )
        return panels.build_pin_panel(pinned, current)

    def store_draft(self, form: Form) -> Json:
        self.workspace.write_draft(form)
        return {"fileRevision": self.workspace.read_file_revision()}

    def select_mandate(self, request: _MandateRequest) -> Json:
        editor = self.workspace.get_editor(request.form)
        if editor.has_mandate_edits(request.form):
            raise InputError(f"the limits of {editor.mandate_name} have edits. Save or undo them.")
        return {"layout": self.workspace.open_text(editor.text, request.name).build_layout()}


def _read_asset(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def _build_response(build_content: Callable[[], Json]) -> Response:
    # An invalid field is expected, so the status is 200 and the browser logs no error.
    try:
        return JSONResponse(build_content())
    except FormError as error:
        return JSONResponse({"errors": [asdict(item) for item in error.errors]})
    except Error as error:
        return JSONResponse({"errors": [asdict(FieldError(str(error)))]})


def _create_endpoint[T: StrictModel](
    body_type: type[T], handler: Callable[[T], Json]
) -> Callable[[Request], Awaitable[Response]]:
    """Return an endpoint that parses the request body and passes it to `handler`.

    If the client disconnects, the handler is cancelled at its next solve.
    """

    async def handle_request(request: Request) -> Response:
        try:
            body = body_type.model_validate_json(await request.body())
        except ValidationError:
            return PlainTextResponse("The request body does not match the form schema.", 400)
        disconnected = threading.Event()
        # After the body, the only message that a request can receive is the disconnection.
        receive_task = asyncio.ensure_future(request.receive())
        receive_task.add_done_callback(lambda _: disconnected.set())
        try:
            with cancel_on_event(disconnected):
                return await run_in_threadpool(_build_response, partial(handler, body))
        except ComputationCancelled:
            return Response(status_code=204)
        finally:
            receive_task.cancel()

    return handle_request


def _render_explanation(_: Spec, portfolio: Portfolio) -> Json:
    return {"panels": panels.build_explanation_panels(portfolio)}


def open_listener(port: int) -> socket.socket:
    """Return a listening socket on the loopback interface. Port 0 selects a free port."""
    try:
        listener = socket.create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        message = (
            f"cannot listen on port {port} ({error.strerror}). Choose another port, or omit --port."
        )
        raise InputError(message, "--port") from None
    # Nagle's algorithm would delay each response body by about 40 ms, until its headers' ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def create_server(app: Starlette) -> uvicorn.Server:
    """Return a server for `app`. Start it with ``.run([listener])``."""
    config = uvicorn.Config(
        app, log_level="warning", lifespan="off", ws="none", timeout_keep_alive=600
    )
    return uvicorn.Server(config)
