"""The classes that the number keys give, which are the same in all of a document's panoramas."""

from collections.abc import Iterable

from spheroid.core.records.boxes import Box, folded

KEY_COUNT = 9


def by_class(labels: Iterable[str]) -> dict[str, str]:
    """Return the first spelling of each class among `labels`, by its folded form and in their order."""
    classes: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        classes.setdefault(folded(label), label)
    return classes


class ClassKeys:
    """Assigns the keys 1 to 9. Undo leaves them alone, so that they do not shift while the user labels."""

    def __init__(self, labels: Iterable[str] = ()) -> None:
        self.labels = list(by_class(labels).values())[:KEY_COUNT]
        """The class of each key, from key 1."""
        self._other_names: dict[str, str] = {}
        """For each folded name in a renaming, the other one."""

    def note_renaming(self, old: str, new: str) -> None:
        """Make a key follow its class to the new name, and back if that is undone."""
        self._other_names |= {folded(old): folded(new), folded(new): folded(old)}

    def assign(self, drawn: Iterable[str], detected: Iterable[str]) -> None:
        """Give the free keys to the classes that have none, those of the user's own boxes first.

        With no key free, a class of the user's takes the last key that none of the user's boxes uses.
        The label of a new box, which is no class yet, gets none.
        """
        own = by_class(label for label in drawn if label != Box.label)
        for name, label in own.items():
            names = [folded(each) for each in self.labels]
            unused = [each for each in names if each not in own]
            if name in names:
                self.labels[names.index(name)] = label
            elif (other := self._other_names.get(name)) in unused:
                self.labels[names.index(other)] = label
            elif len(names) < KEY_COUNT:
                self.labels.append(label)
            elif unused:
                self.labels[names.index(unused[-1])] = label
        if len(self.labels) < KEY_COUNT:
            labels = [*self.labels, *(label for label in detected if label != Box.label)]
            self.labels = list(by_class(labels).values())[:KEY_COUNT]
