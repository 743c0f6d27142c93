"""Access control for the live page: the Host and Origin checks, and the token."""

import re
import secrets
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port is allowed, because a tunnel may forward a different one. A DNS rebinding request is
# rejected, because its Host header contains the foreign domain.
_LOCAL_HOST_PATTERN = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d{1,5})?")
_SECURITY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; connect-src 'self'; img-src data: blob:; "
        b"style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; base-uri 'none'",
    ),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


@dataclass
class AccessTokens:
    """The secrets that a request can have as the first segment of its path.

    A cookie is not used, because a browser sends it to every port of the host.
    """

    page: str = field(default_factory=secrets.token_urlsafe)
    launch: str | None = None
    """Redirects to the page once. It is for a browser's command line, which all users can read."""

    def create_launch_token(self) -> str:
        """Return a new single-use token."""
        self.launch = secrets.token_urlsafe()
        return self.launch


@dataclass
class AccessMiddleware:
    """Rejects a request that is cross-origin or has no token, and adds the security headers."""

    app: ASGIApp
    tokens: AccessTokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_SECURITY_HEADERS]}
            await send(message)

        await self._select_handler(scope)(scope, receive, send_with_headers)

    def _select_handler(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        expected_origin = f"http://{host}"
        if (
            not _LOCAL_HOST_PATTERN.fullmatch(host)
            or headers.get("origin", expected_origin) != expected_origin
        ):
            return PlainTextResponse(
                "The Host and Origin headers must be those of the local page.", 403
            )
        token = scope["path"].removeprefix("/").partition("/")[0].encode()
        if secrets.compare_digest(token, self.tokens.page.encode()):
            return self.app
        if self.tokens.launch and secrets.compare_digest(token, self.tokens.launch.encode()):
            self.tokens.launch = None
            return RedirectResponse(f"/{self.tokens.page}/")
        return PlainTextResponse(
            "The token is missing or invalid. Open the full address that bl serve printed.", 403
        )
