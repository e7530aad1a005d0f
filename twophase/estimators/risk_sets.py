"""Sums over the rows at risk at each event time, and over each row's times, in linear time."""

import copy
from collections.abc import Iterator

import numpy as np

from twophase.arrays import Array, group_sums, take_rows
from twophase.data.follow_up import FollowUp

_BAND = 12.0  # on the log scale


def _bands(sizes: Array) -> Iterator[Array | slice]:
    """Running sums cancel, so numbers of very different sizes are summed apart."""
    if sizes.max(initial=0) < np.exp(_BAND) * sizes.min(initial=np.inf):
        yield slice(None)
    else:
        levels = np.log(sizes.max() / np.maximum(sizes, 1e-300)) // _BAND
        yield from (levels == level for level in np.unique(levels))


class RiskSets:
    """A slot is a distinct event time of a baseline stratum.

    Attributes
    ----------
    times, baselines : array
        Each slot's.
    first, last : array
        A row is at risk in the slots from `first` up to, but not at, `last`.
    events, slots : array
        The rows with an event, in order of time, and the slot of each.
    """

    def __init__(self, follow_up: FollowUp, is_event: Array) -> None:
        self._distinct = np.unique(follow_up.exit[is_event])
        self._keys = np.unique(self._key(follow_up.baseline[is_event], follow_up.exit[is_event]))
        self.baselines, ranks = np.divmod(self._keys, len(self._distinct) + 1)
        self.times, self.size = self._distinct[ranks - 1], len(self._keys)
        self._place(follow_up)
        events = np.flatnonzero(is_event)
        self.events = events[np.argsort(self.last[events], kind="stable")]
        self.slots = self.last[self.events] - 1

    def _key(self, baseline: Array, times: Array | None) -> Array:
        """A number that rises with the baseline stratum, and then with the event times passed."""
        starts = baseline * (len(self._distinct) + 1)
        return starts if times is None else starts + np.searchsorted(self._distinct, times, "right")

    def _place(self, follow_up: FollowUp) -> None:
        ends = [self._key(follow_up.baseline, each) for each in (follow_up.entry, follow_up.exit)]
        if follow_up.baseline.any() or self.baselines.any():
            ends = [np.searchsorted(self._keys, each, "right") for each in ends]
        self.first, self.last = ends
        self._all_start_at_once = not self.first.any()

    def of_other_rows(self, follow_up: FollowUp) -> "RiskSets":
        """The same slots, for sums over the times of rows that add no event to them."""
        other = copy.copy(self)
        other._place(follow_up)
        return other

    def _at_risk(self, values: Array, rows: Array | slice) -> Array:
        changes = group_sums(values[rows], self.last[rows], self.size + 1)
        if not self._all_start_at_once:
            changes -= group_sums(values[rows], self.first[rows], self.size + 1)
        return np.cumsum(changes[:0:-1], axis=0)[::-1]

    def at_risk(self, values: Array, sizes: Array | None = None) -> Array:
        """Each slot's sum of its rows' values, whose magnitudes are `sizes`."""
        if sizes is None or self._all_start_at_once:
            return self._at_risk(values, slice(None))
        ones = np.ones(len(values))
        return np.sum(
            [
                (self._at_risk(values, b).T * (self._at_risk(ones, b) > 0.5)).T
                for b in _bands(sizes)
            ],
            axis=0,
        )

    def while_at_risk(self, values: Array, sizes: Array | None = None) -> Array:
        """Each row's sum of its slots' values."""
        total = np.zeros((*values.shape[1:], len(self.last)))
        for band in [slice(None)] if sizes is None or self._all_start_at_once else _bands(sizes):
            running = np.zeros((*values.shape[1:], self.size + 1))
            running[..., 1:][..., band] = values[band].T
            np.cumsum(running, axis=-1, out=running)
            part = np.take(running, self.last, axis=-1)
            total += (
                part if self._all_start_at_once else part - np.take(running, self.first, axis=-1)
            )
        return total.T

    def of_events(self, values: Array) -> Array:
        """Each slot's sum of the values of the rows whose event it is."""
        return group_sums(
            take_rows(values, self.events) if values.ndim > 1 else values[self.events],
            self.slots,
            self.size,
        )
