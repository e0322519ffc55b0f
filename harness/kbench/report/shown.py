"""A run that shows as its table, at a prompt and in a notebook."""

import io

from kbench.model.rows import Run
from kbench.report.run_terminal import print_run


class ShownRun(Run):
    def __repr__(self) -> str:
        print_run(self, text := io.StringIO())
        return text.getvalue().rstrip("\n")

    def _repr_html_(self) -> str:
        from kbench.report.html.page import fragment  # Only a notebook waits for the templates.

        return fragment(self)
