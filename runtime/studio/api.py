"""The HTTP API. See docs/serving.md."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import FastAPI, Form, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from core.errors import StylepressError
from core.images import encode_picture
from runtime import Stylizer
from runtime.bulk import THREADS

MAX_QUEUE = 16
# Each request may cost this much more than its picture at most.
MIN_BRUSH_SIZE, MAX_SIZE = 0.5, 8192


def refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)


def add_api(app: FastAPI, stylizer: Stylizer) -> None:
    built_in = stylizer.built_in_styles()
    pool, places = ThreadPoolExecutor(THREADS), asyncio.Semaphore(MAX_QUEUE)

    @app.exception_handler(RequestValidationError)
    def explain(_: Request, error: RequestValidationError) -> Response:
        return refusal(
            400, "; ".join(f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
        )

    @app.get("/api/styles")
    def styles() -> dict[str, object]:
        return {
            "runner": str(stylizer),
            "styles": {name: style.credit for name, style in built_in.items()},
        }

    @app.post("/api/stylize")
    async def stylize(
        content: UploadFile,
        style: Annotated[UploadFile | str, Form()],
        strength: Annotated[float, Form()] = 1,
        keep_colors: Annotated[bool, Form()] = False,
        size: Annotated[int | None, Form(le=MAX_SIZE)] = None,
        brush_size: Annotated[float, Form(ge=MIN_BRUSH_SIZE)] = 1,
        format: Annotated[Literal["jpeg", "png", "webp"], Form()] = "jpeg",
    ) -> Response:
        # A name is never taken for a path, so no request reads the server's files.
        if isinstance(style, str) and style not in built_in:
            return refusal(400, f"style must be a file or one of: {', '.join(built_in)}")
        if places.locked():
            return refusal(503, f"{MAX_QUEUE} requests are waiting; try again shortly")

        def paint() -> Response:
            with TemporaryDirectory() as folder:
                try:
                    picture = stylizer.stylize(
                        stored(content, Path(folder, "content")),
                        built_in[style]
                        if isinstance(style, str)
                        else stored(style, Path(folder, "style")),
                        strength=strength,
                        keep_colors=keep_colors,
                        size=size,
                        brush_size=brush_size,
                    )
                    data = encode_picture(picture, format.upper())
                except StylepressError as error:
                    return refusal(400, str(error).replace(f"{folder}/", ""))
            return Response(
                data, headers={"X-Stylepress-Runner": str(stylizer)}, media_type=f"image/{format}"
            )

        async with places:
            return await asyncio.wrap_future(pool.submit(paint))


def stored(upload: UploadFile, path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(upload.file, file)
    return path
