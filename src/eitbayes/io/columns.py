"""The part of an array that a set-up asks for."""

from eitbayes.io.readings import Readings
from eitbayes.setup.arrange import Values
from eitbayes.setup.source import Source, select


def cut(found: Readings, source: Source) -> Values:
    """The rows and columns of an array that the set-up asks for."""
    if not (source.rows or source.columns):
        return found.values
    table = found.values.reshape(len(found.values), -1)
    table = table[select(source.rows, len(table), "rows")]
    real, imaginary = (
        table[:, select(span, table.shape[1], "columns")]
        for span in (source.columns, source.imaginary)
    )
    return real + 1j * imaginary if source.imaginary else real
