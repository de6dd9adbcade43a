"""How an export was read. A model stores it, so that later files are read alike."""

import dataclasses


@dataclasses.dataclass(frozen=True, kw_only=True)
class Schema:
    """What the reader was told, or found out. A later file falls back on it where it is unclear.

    Attributes:
        columns: For each role, the names of its columns; ["none"] for one that was left out.
        header: The names that were given to the columns of a file with no header.
        encoding: The one that was given for text that is not Unicode.
        date_order: "day-first" or "month-first".
        time_unit: What a number in the time column means; see `times`.
        scale: The lowest and highest valid rating.
        unrated: The rating that stands for "not rated".
        kinds: How each kind of event is used.
        allow_future: Whether a time may be later than tomorrow.
        placeholders: The IDs, such as NA, that stood for no user and for no item.
        ordered: Whether the order of a file's rows is each user's sequence.
    """

    columns: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    header: list[str] | None = None
    encoding: str | None = None
    date_order: str | None = None
    time_unit: str | None = None
    scale: tuple[float, float] | None = None
    unrated: float | None = None
    kinds: dict[str, str] = dataclasses.field(default_factory=dict)
    allow_future: bool = False
    placeholders: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    ordered: bool = False

    def __post_init__(self) -> None:
        if self.scale is not None:  # JSON and the command line give a list.
            object.__setattr__(self, "scale", (float(self.scale[0]), float(self.scale[1])))
