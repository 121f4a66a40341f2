"""The page and the API on one socket, behind the same limits."""

import ipaddress
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware

from runtime import Stylizer
from runtime.studio.api import add_api, refusal
from runtime.studio.page import CSS, THEME, build_page

MAX_UPLOAD_BYTES = 100_000_000
# Of Gradio's routes, those that fetch from or redirect to other hosts.
OUTWARD_ROUTES = ("/gradio_api/proxy=", "/gradio_api/file=http", "/gradio_api/file/http")


async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    if "transfer-encoding" in request.headers:
        return refusal(411, "the request has no Content-Length; send one")
    if int(request.headers.get("content-length", 0)) > MAX_UPLOAD_BYTES:
        return refusal(
            413, f"the upload is over {MAX_UPLOAD_BYTES // 10**6} MB; use python -m runtime.infer"
        )
    if request.url.path.startswith(OUTWARD_ROUTES):
        return refusal(403, "the studio reaches no other host")
    return await proceed(request)


def serve(listener: socket.socket, stylizer: Stylizer, ratings: Path, scratch: Path) -> None:
    # FastAPI's own documentation pages load scripts from other hosts.
    app = FastAPI(openapi_url=None)
    add_api(app, stylizer)
    app.middleware("http")(guard)
    host, port = listener.getsockname()
    if ipaddress.ip_address(host).is_loopback:
        # Or a web page could reach the studio through a name of its own that points to loopback.
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost"])
    gr.mount_gradio_app(
        app,
        build_page(stylizer, ratings, scratch),
        "/",
        server_name=host,
        server_port=port,
        max_file_size=MAX_UPLOAD_BYTES,
        theme=THEME,
        css=CSS,
        footer_links=[],
        ssr_mode=False,
        enable_monitoring=False,
    )
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2)).run(
        [listener]
    )
