"""The routes that `task.review` adds."""

import json
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Response
from pydantic import BaseModel

from guardlab.data.reviews import Kind
from guardlab.server.api import problems, version_1
from guardlab.server.home import THEME
from guardlab.server.review.desk import Desk
from guardlab.server.review.messages import (
    Agreements,
    Contradictions,
    Overview,
    RowView,
    Save,
    Saved,
    Seat,
    SeatRequest,
    Withdrawal,
)

_PAGE = Path(__file__).with_name("page")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
PAGE_FILES = {
    "/review" if file.suffix == ".html" else f"/review/{file.name}": file
    for file in (*_PAGE.iterdir(), THEME)
    if file.suffix in _TYPES
}
# A save quotes its evidence, which can be a whole trace.
BODY_BYTES = dict.fromkeys(("/v1/review/saves", "/v1/review/checks", "/v1/review/seats"), 1 << 20)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


def add_review(app: FastAPI, desk: Desk, needs_token: bool) -> None:
    review = APIRouter(prefix="/review", responses=problems(503))

    @review.get("", response_model=Overview)
    def get_review() -> Response:
        return _json(desk.overview())

    @review.get("/row", response_model=RowView, responses=problems(404, 422))
    def get_review_row(id: str, kind: Kind = "person") -> Response:
        return _json(desk.row(id, kind))

    @review.post("/saves", response_model=Saved, responses=problems(400, 404, 409, 422))
    def save_review(save: Save) -> Response:
        """The answer comes once the review is on the disk."""
        return _json(desk.save(save))

    @review.post("/checks", response_model=Contradictions, responses=problems(400, 404, 409, 422))
    def check_review(save: Save) -> Response:
        """The contradictions that this save would bring. Nothing is stored, and none of them stops a save."""
        return _json(desk.check(save))

    @review.post("/withdrawals", response_model=Saved, responses=problems(400, 404, 409, 422))
    def withdraw_review(withdrawal: Withdrawal) -> Response:
        return _json(desk.withdraw(withdrawal))

    @review.post("/seats", response_model=Seat, responses=problems(400, 404, 422))
    def take_review_seat(request: SeatRequest) -> Response:
        """The first of these rows that no other reviewer has open, or failing that the first. It locks nothing."""
        return _json(desk.seat(request))

    @review.get("/agreement", response_model=Agreements)
    def get_review_agreement() -> Response:
        return _json(desk.agreements())

    v1 = version_1(needs_token)
    v1.include_router(review)
    app.include_router(v1)
    app.state.front_page = "review"
    for path in PAGE_FILES:
        app.add_route(path, _page_file, include_in_schema=False)


def _page_file(request: Request) -> Response:
    file = PAGE_FILES[request.scope["path"]]
    return Response(file.read_bytes(), media_type=_TYPES[file.suffix], headers={"Content-Security-Policy": _POLICY})


def _json(message: BaseModel) -> Response:
    # ASCII, as a generated text may hold half a surrogate pair, which UTF-8 cannot encode.
    content = json.dumps(message.model_dump(), default=lambda time: time.isoformat(), allow_nan=False)
    return Response(content, media_type="application/json")
