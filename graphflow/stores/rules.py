"""The decisions and the wording of errors that every store shares."""

from collections.abc import Collection, Iterable

from graphflow.engine.store import (
    Checkpoint,
    DuplicateRun,
    LeaseLost,
    RecordsPruned,
    RunInfo,
    RunStatus,
    SessionInfo,
    StoreError,
)


def select_runs(runs: Iterable[RunInfo], status: Collection[RunStatus] | None, due_by: float | None) -> list[RunInfo]:
    chosen = (
        run
        for run in runs
        if (status is None or run.status in status) and (due_by is None or (run.due is not None and run.due <= due_by))
    )
    return sorted(chosen, key=lambda run: (run.session, run.first))


def newest_first(sessions: Iterable[SessionInfo]) -> list[SessionInfo]:
    return sorted(sessions, key=lambda session: (-session.updated, session.app, session.id))


def latest_checkpoint(kept: Iterable[Checkpoint | None], until: int | None) -> Checkpoint | None:
    fitting = (point for point in kept if point is not None and (until is None or point.seq <= until))
    return max(fitting, key=lambda point: point.seq, default=None)


def check_readable(session: str, first: int, after: int, until: int | None) -> None:
    if max(after, 0) + 1 < first and (until is None or until > after):
        raise RecordsPruned(f"The records of session {session!r} before number {first} have been pruned.")


def runs_to_prune(session: SessionInfo, runs: Collection[RunInfo], seq: int) -> list[RunInfo]:
    """The runs that go when the records up to `seq` do. Half a run could be neither read nor resumed."""
    if not session.first - 1 <= seq <= session.seq:
        raise StoreError(
            f"Session {session.id!r} cannot be pruned up to record {seq}: "
            f"it has records {session.first} to {session.seq}."
        )
    pruned = sorted((run for run in runs if run.first <= seq), key=lambda run: run.first)
    if pruned and seq != session.seq and all(run.first != seq + 1 for run in runs):
        raise StoreError(
            f"Session {session.id!r} cannot be pruned up to record {seq}, which is inside run {pruned[-1].id!r}."
        )
    return pruned


def duplicate_run(app: str, run: str) -> DuplicateRun:
    return DuplicateRun(f"The run id {run!r} is already used in another session of {app!r}.")


def lease_ended(session: str) -> LeaseLost:
    return LeaseLost(f"This lease on session {session!r} has ended; acquire the session again to write to it.")


def no_blob(session: str, digest: str) -> StoreError:
    return StoreError(f"Session {session!r} has no artifact with the hash {digest!r}.")
