"""Version 1 of the REST API, and serving it until Ctrl-C or SIGTERM."""

import asyncio
import signal
import socket
import time
from collections.abc import Callable
from typing import Annotated, Any

import uvicorn
from fastapi import APIRouter, Body, Depends, FastAPI, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel
from starlette.types import ASGIApp

from guardlab import __version__
from guardlab.core.errors import suggest
from guardlab.core.files import ROWS
from guardlab.runs.layout import RESULTS
from guardlab.server.access import error_response
from guardlab.server.home import home
from guardlab.server.jobs import JobQueue
from guardlab.server.menu import Menu
from guardlab.server.messages import ID, ApiError, Job, JobList, JobRequest, Names, Problem, Record, State, TaskName
from guardlab.server.store import FIGURE_FILES, TEXT_FILES, JobStore, files_of, filtered_results

NOT_JSON = "The body must be JSON. Send the header `Content-Type: application/json`."

_FILES = FIGURE_FILES | TEXT_FILES
# A report shows words from the data, so it gets no scripts, forms or requests. It keeps this origin only because
# Access would take a click on its link to rows.html for another site's.
_FILE_POLICY = "sandbox allow-same-origin allow-downloads; default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_LOG_BYTES = 1 << 20
_POLL_SECONDS = 0.1
# Longer than clients and proxies keep an idle connection, so that none is closed just as a request is sent on it.
_KEEP_ALIVE_SECONDS = 75
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_EXAMPLE = {"task": "evaluate", "guard": "keywords", "limit": 50}
_STATUSES = {
    400: "The body cannot be read.",
    401: "The token is missing or wrong.",
    403: "Another origin or host name, or text that this server does not share.",
    404: "No such job, file or row.",
    408: "The body came too slowly.",
    409: "A job is in the wrong state, two settings clash, or two reviews of a row clash.",
    413: "The body is too large.",
    422: "A value is invalid or not on the menu.",
    429: "The queue is full, or requests come too fast.",
    500: "The guard or the server crashed.",
    502: "The guard gave no verdict.",
    503: "The server is stopping, or cannot save the job or review.",
    504: "The guard took too long.",
}

JobId = Annotated[str, Path(pattern=ID)]


def version_1(needs_token: bool) -> APIRouter:
    # Access checks the token. This only tells the OpenAPI page about it.
    security = [Depends(HTTPBearer(auto_error=False))] if needs_token else []
    return APIRouter(prefix="/v1", dependencies=security, responses=problems(401, 403, 408, 413, 429))


def make_app(jobs: JobQueue, store: JobStore, menu: Menu, share_text: bool, needs_token: bool) -> FastAPI:
    v1 = version_1(needs_token)

    def shown(record: Record) -> Job:
        return Job(**dict(record), files=files_of(record, store.run_folder(record.id), share_text))

    def require_sharing(what: str) -> None:
        if not share_text:
            raise ApiError(403, f"{what} may hold private text. The operator can allow it with task.share_text=true.")

    @v1.get("/menu")
    def get_menu() -> Names:
        return Names(choices=menu.choices, presets=list(menu.presets), policies=list(menu.policies))

    @v1.post("/jobs", status_code=202, responses=problems(400, 404, 409, 422, 503))
    def submit_job(request: Annotated[JobRequest, Body(examples=[_EXAMPLE])], response: Response) -> Job:
        record = jobs.submit(request)
        response.headers["Location"] = f"/v1/jobs/{record.id}"
        return shown(record)

    @v1.get("/jobs", responses=problems(422))
    def list_jobs(
        state: State | None = None,
        task: TaskName | None = None,
        limit: Annotated[int, Query(ge=1, le=500)] = 50,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> JobList:
        found = [r for r in reversed(store.all()) if state in (None, r.state) and task in (None, r.request.task)]
        return JobList(jobs=[shown(record) for record in found[offset : offset + limit]], total=len(found))

    @v1.get("/jobs/{id}", responses=problems(404, 422))
    async def get_job(id: JobId, wait: Annotated[int, Query(ge=0, le=60)] = 0) -> Job:
        """With `wait`, the answer comes when the job has ended, or after that many seconds."""
        deadline = time.monotonic() + wait
        while (record := store.get(id)).ended is None and time.monotonic() < deadline:
            if jobs.closed and record.state == "queued":
                break
            await asyncio.sleep(_POLL_SECONDS)
        return shown(record)

    @v1.post("/jobs/{id}/cancel", responses=problems(404, 409, 422, 503))
    def cancel_job(id: JobId) -> Job:
        """The answer comes once the job's processes are gone."""
        return shown(jobs.cancel(id))

    @v1.get("/jobs/{id}/log", response_class=Response, responses=_content("text/plain") | problems(404, 422))
    def get_log(id: JobId, offset: Annotated[int, Query(ge=0, le=2**40)] = 0) -> Response:
        """Up to 1 MiB of the job's output, from the byte `offset` on. To follow it, add the bytes that you got."""
        log = store.log(store.get(id).id)
        require_sharing("A log")
        if not log.is_file():
            return PlainTextResponse(b"")
        with log.open("rb") as file:
            file.seek(offset)
            return PlainTextResponse(file.read(_LOG_BYTES))

    @v1.get(
        "/jobs/{id}/files/{name}", response_class=Response, responses=_content(*_FILES.values()) | problems(404, 422)
    )
    @v1.get("/jobs/{id}/run/{name}", include_in_schema=False)  # where a gate's link to its run's rows leads
    def get_file(id: JobId, name: Annotated[str, Path(json_schema_extra={"enum": [*_FILES]})]) -> Response:
        record, folder = store.get(id), store.run_folder(id)
        if name in TEXT_FILES:
            require_sharing(name)
        if name not in (offered := files_of(record, folder, share_text)):
            cure = suggest(name, offered) if offered else f"It is {record.state}, and has none."
            raise ApiError(404, f"Job {id} has no such file. {cure}")
        if name == RESULTS and not share_text and (filtered := filtered_results(folder)):
            return JSONResponse(filtered)
        headers = {"Content-Security-Policy": _FILE_POLICY}
        # rows.html needs its script, so it is saved and opened from the disk.
        return FileResponse(folder / name, 200, headers, _FILES[name], filename=name if name == ROWS else None)

    app = new_app("Submit, follow, cancel and fetch runs, comparisons and gates.")
    app.include_router(v1)
    return app


def new_app(summary: str) -> FastAPI:
    app = FastAPI(
        title="guardlab",
        version=__version__,
        summary=summary,
        redoc_url=None,
        swagger_ui_oauth2_redirect_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={ApiError: _refused, RequestValidationError: _invalid},
    )
    app.state.front_page = None  # where `/` leads, if not to the list of operations
    app.add_route("/", home, include_in_schema=False)
    return app


async def _refused(request: Request, error: ApiError) -> Response:
    return error_response(error)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    if isinstance(error.body, bytes):
        return error_response(ApiError(400, NOT_JSON))
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}." for fault in error.errors())
    return error_response(ApiError(422, " ".join(faults)))


def problems(*statuses: int, model: type[BaseModel] = Problem) -> dict[int | str, dict[str, Any]]:
    """These errors, as the OpenAPI schema lists them."""
    return {status: {"model": model, "description": _STATUSES[status]} for status in statuses}


def _content(*media_types: str) -> dict[int | str, dict[str, Any]]:
    return {200: {"content": {media_type: {} for media_type in media_types}}}


class Server(uvicorn.Server):
    """`stop_work` ends the jobs or the checks, and may be called twice."""

    def __init__(self, app: ASGIApp, stop_work: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            log_level="warning",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self.stop_work = stop_work

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.to_thread(self.stop_work)  # first, so that clients who wait on the work get their answer
        await super().shutdown(sockets)


def serve(server: Server, listener: socket.socket, greeting: str, start_work: Callable[[], None] | None = None) -> None:
    # uvicorn raises the signal again once it has stopped. With its handler still in place, that is a clean exit.
    earlier = {number: signal.signal(number, server.handle_exit) for number in _STOP_SIGNALS}
    try:
        print(greeting, flush=True)
        if start_work:
            start_work()
        server.run([listener])
    finally:
        server.stop_work()
        for number, handler in earlier.items():
            signal.signal(number, handler)
