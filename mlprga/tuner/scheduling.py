"""Which trials a running one is compared with, and which stopped one is worth taking up again."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from mlprga.tuner.records import TrialRecord, ids_with_records, read_record, write_record
from mlprga.tuner.stopping import N_RIVALS, StoppingRule, TrialSoFar

# In a search that has epochs to spare, a trial is stopped only below this chance of winning.
LEAST_CHANCE = 0.005
# Taking a trial up costs the building of its model, so its chance must be clearly over the limit.
_MARGIN_TO_TAKE_UP = 1.5


def least_chance_beside_new_trials(n_whole: int, share_done: float) -> float:
    """The chance that a trial needs to go on, where its epochs could buy new trials instead.

    It starts at a tenth, since a new trial then often wins. It falls with the number of trials that
    have run to their end, and as the search nears its limit, when a new trial could not finish.
    """
    return 0.1 * 0.92**n_whole * max(1 - share_done, 0.1)


class Terms(NamedTuple):
    """What a running trial is held to. They are settled when it begins."""

    rivals: list[str]  # the ids of the best whole trials, the best first
    least_chance: float


class Scheduler:
    """Keeps the records of a search, and the terms of the trials that are running, in their order.

    The tuner saves those terms, so that after a kill the same trials run again, and are stopped
    just as they would have been. Unless the search `prunes`, no trial has rivals.
    """

    def __init__(self, prunes: bool, running: Mapping[str, Any] | None = None) -> None:
        self.prunes = prunes
        self.running = {trial_id: Terms(*terms) for trial_id, terms in (running or {}).items()}
        self.records: dict[str, TrialRecord] = {}

    def begin_search(self, project_dir: str, ended: Collection[str]) -> None:
        """Start with the records of the trials that have `ended`."""
        self._project_dir = project_dir
        self.records = {}
        self._best: list[str] = []
        self._chances: dict[str, float] = {}  # of stopped trials, against today's best
        self._read(ended)
        # A kill may have fallen after a trial's end, and before the tuner was saved.
        for trial_id in set(ended) & self.running.keys():
            if trial_id not in self.records or not self.records[trial_id].pause:
                del self.running[trial_id]

    def read_other_workers(self) -> None:
        """Take in the records that other processes have written to the directory."""
        self._read(ids_with_records(self._project_dir))

    def rule_for(self, trial_id: str, least_chance: float) -> StoppingRule:
        """The rule that stops a trial which is beginning, or is being taken up."""
        terms = self.running.setdefault(trial_id, Terms(self._best, least_chance))
        has_rivals = self.prunes and terms.least_chance > 0
        rivals = [self.records[each] for each in terms.rivals if each in self.records]
        return StoppingRule(rivals if has_rivals else [], terms.least_chance)

    def most_promising(self, stopped: Collection[str], least_chance: float) -> str | None:
        """The `stopped` trial with the best chance, if that is clearly over `least_chance`."""
        paused = [each for each in stopped if each not in self.running and each in self.records]
        if unknown := [each for each in paused if each not in self._chances]:
            rule = StoppingRule([self.records[each] for each in self._best])
            self._chances |= {each: _chance(rule, self.records[each]) for each in unknown}
        best = max(paused, key=self._chances.__getitem__, default=None)
        is_worth_it = best is not None and self._chances[best] > _MARGIN_TO_TAKE_UP * least_chance
        return best if is_worth_it else None

    def add(self, trial_id: str, record: TrialRecord) -> None:
        """Keep and write the record of a trial that has ended, in place of any that it had."""
        write_record(record, self._project_dir, trial_id)
        self._keep(trial_id, record)

    def _read(self, trial_ids: Iterable[str]) -> None:
        for trial_id in trial_ids:
            if trial_id not in self.records and (
                record := read_record(self._project_dir, trial_id)
            ):
                self._keep(trial_id, record)

    def _keep(self, trial_id: str, record: TrialRecord) -> None:
        self.records[trial_id] = record
        self._chances.pop(trial_id, None)
        n_fits = {len(self.records[each].fit_losses) for each in [*self._best, trial_id]}
        if not record.is_whole or len(n_fits) > 1:
            return
        ranked = sorted({*self._best, trial_id}, key=lambda each: (self.records[each].loss, each))
        if ranked[:N_RIVALS] != self._best:
            self._best = ranked[:N_RIVALS]
            self._chances.clear()


def _chance(rule: StoppingRule, record: TrialRecord) -> float:
    """The chance of a trial that the oracle knows as stopped."""
    if record.is_whole:  # a kill fell between the writing of its record and that of its score
        return 1.0
    if record.pause is None:
        return 0.0
    losses = [fit.loss for fit in record.pause.fits]
    n_epochs = record.pause.n_epochs_planned
    return rule.chance(TrialSoFar(losses, record.curve, record.val_losses, n_epochs))
