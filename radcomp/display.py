"""How a result shows itself in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from typing import Any


class Displayed(ABC):
    @abstractmethod
    def _document(self) -> Any:
        """The result's report. Reports are a higher layer, so this imports on use."""

    def __repr__(self) -> str:
        return self._document().text()

    def _repr_html_(self) -> str:
        return self._document().html()
