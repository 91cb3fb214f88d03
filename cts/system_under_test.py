"""tosa_jit as a plug-in of Arm's test runner, which imports this module and looks for `TosaSUTRunner`."""

import os
from typing import TypeAlias

from tosa_tools.runner.tosa_test_runner import TosaTestRunner

from tosa_jit import InvalidGraphError
from tosa_jit.cli import reference_model

Outcome: TypeAlias = TosaTestRunner.TosaGraphResult

# The command then raises its errors. Its exit status would not tell an invalid graph from any other failure.
os.environ["TOSA_JIT_DEBUG"] = "1"


class TosaSUTRunner(TosaTestRunner):
    def runTestGraph(self) -> tuple[Outcome, str | None]:
        """Write the test's result files. Arm's base class judges them."""
        try:
            status = reference_model.main(["--test_desc", self.descFile, "--tosa_level", self.args.tosa_level])
        except InvalidGraphError as error:
            return Outcome.TOSA_ERROR, str(error)
        return (Outcome.OTHER_ERROR, f"exit status {status}") if status else (Outcome.TOSA_VALID, None)
