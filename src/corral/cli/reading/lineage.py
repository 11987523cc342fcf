"""Which steps are in effect. A rewind can itself be rewound, so a log's steps form a tree."""


class Lineage:
    def __init__(self) -> None:
        self.head = 0
        """The step that the next one will follow."""
        self._parents: dict[int, int] = {}
        self._heads_before: dict[str, int] = {}

    def mark(self, event_id: str) -> None:
        self._heads_before[event_id] = self.head

    def extend(self, step: int) -> None:
        self._parents[step], self.head = self.head, step

    def rewind(self, before_event_id: str) -> None:
        self.head = self._heads_before.get(before_event_id, 0)

    def undone(self) -> set[int]:
        undone, step = set(self._parents), self.head
        while step:
            undone.remove(step)
            step = self._parents[step]
        return undone
