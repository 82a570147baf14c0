"""Stop strings."""

from collections.abc import Iterable, Mapping

from rptq._native import Error

# Decoded text never holds a surrogate, so one can stand for a control token.
_SURROGATES = range(0xD800, 0xE000)
_UNMARK = dict.fromkeys(_SURROGATES)


class Stops:
    """Passes text on up to the first stop string, and holds back what may yet become one."""

    def __init__(self, stops: Iterable[str], controls: Mapping[int, str]):
        self._stops = list(stops)
        if not all(self._stops):
            raise Error("a stop string is empty")
        self.has_stopped = False
        self._held = ""
        # A control token adds no text. One that a stop string spells out is to add its mark.
        named = (id for id, text in controls.items() if any(text in stop for stop in self._stops))
        self.marks = dict(zip(named, map(chr, _SURROGATES), strict=False))
        for stop in list(self._stops):
            for id in sorted(self.marks, key=lambda id: -len(controls[id])):
                stop = stop.replace(controls[id], self.marks[id])
            if stop not in self._stops:
                self._stops.append(stop)

    def would_stop(self, text: str) -> bool:
        return any(stop in self._held + text for stop in self._stops)

    def add(self, text: str, *, is_last: bool) -> str:
        """What can now be shown."""
        held = self._held + text
        found = [held.index(stop) for stop in self._stops if stop in held]
        self.has_stopped = bool(found)
        starts = (i for i in range(len(held)) for stop in self._stops if stop.startswith(held[i:]))
        end = min(found) if found else len(held) if is_last else next(starts, len(held))
        self._held = held[end:]
        return held[:end].translate(_UNMARK)
