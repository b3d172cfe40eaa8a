"""What `remember` keeps, for each robot."""

from datetime import UTC, datetime

from pydantic import BaseModel

from quackd_mcp.common.errors import QuackdError
from quackd_mcp.common.store import Store

RECALLED = 20
MAX_NOTES = 10_000


class Note(BaseModel, defer_build=True):
    text: str
    tags: list[str]
    task: str | None
    at: datetime


class Notebook(BaseModel, defer_build=True):
    notes: list[Note] = []


class Notes:
    def __init__(self, robot: str) -> None:
        self.store = Store(f"notes-{robot}", Notebook)

    def add(self, text: str, tags: list[str], task: str | None) -> None:
        with self.store.update() as book:
            book.notes = [note for note in book.notes if (note.text, note.task) != (text, task)]
            if len(book.notes) >= MAX_NOTES:
                raise QuackdError(
                    f"this robot has {MAX_NOTES:,} notes; the operator must clear out {self.store.path.name}"
                )
            book.notes.append(Note(text=text, tags=tags, task=task, at=datetime.now(UTC)))

    def recall(self, task: str | None = None) -> list[str]:
        """The newest notes, oldest first. Up to half the room is kept for this task's own."""
        notes = self.store.read().notes[::-1]
        own = [note for note in notes if task and note.task == task][: RECALLED // 2]
        chosen = own + [note for note in notes[:RECALLED] if note not in own][: RECALLED - len(own)]
        return list(dict.fromkeys(note.text for note in sorted(chosen, key=lambda note: note.at)))
