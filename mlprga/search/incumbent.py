"""Keeping an ensemble until later candidates give a clearly better one.

Every further candidate is one more chance to fit the noise of the held-out rows. On a small table,
a longer search would otherwise end with a lower out-of-fold loss and a worse model. The guard is
that of Blum and Hardt (2015), "The Ladder: a reliable leaderboard for machine learning
competitions".
"""

from collections.abc import Hashable, Sequence

from mlprga.search.ensemble import MemberWeights, Pool

_STANDARD_ERRORS = 2.0  # by which the out-of-fold loss must fall


class Incumbent:
    """The ensemble that a search would end with now. It has no `members` before a `challenge`.

    Until it `is_guarded`, any rival replaces it: a small table cannot prove even a large gain.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self.members: MemberWeights = {}
        self.is_guarded = False
        self.n_failed = 0  # challenges in a row

    def challenge(self, ranked: Sequence[Hashable]) -> None:
        """Choose an ensemble from these candidates, and let it replace this one or fail."""
        rival = self._pool.choose(ranked)
        must_prove = self.is_guarded and self.members
        if must_prove and self._pool.z_score(rival, self.members) < _STANDARD_ERRORS:
            self.n_failed += 1
        else:
            self.members = rival
            self.n_failed = 0
