"""Everything that auxeval keeps, behind one object."""

from pathlib import Path
from typing import Self

from ..harness.settings import data_home
from .calls import Calls
from .database import Database
from .evaluations import Evaluations
from .jobs import Jobs
from .modules import Modules
from .outputs import Outputs
from .tasks import Tasks


class Store:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = Path(home).resolve() if home else data_home()
        self.database = Database(self.home)
        self.tasks = Tasks(self.database)
        self.modules = Modules(self.database)
        self.calls = Calls(self.database)
        self.outputs = Outputs(self.database)
        self.evaluations = Evaluations(self.database, self.outputs)
        self.jobs = Jobs(self.database)

    def close(self) -> None:
        self.outputs.flush()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
