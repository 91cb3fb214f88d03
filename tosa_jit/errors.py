"""The exceptions that tosa_jit raises for bad files, graphs and inputs."""


class TosaError(Exception):
    """Base of every error that a file, graph or input can cause."""


class FormatError(TosaError):
    """A file cannot be read or written, or states a version that is not supported."""


class InputError(TosaError):
    """The inputs or options do not fit the graph."""


class LimitError(TosaError):
    """The graph is legal, but exceeds the memory of this machine or a stated limit of tosa_jit."""


class RuleError(TosaError):
    """The graph breaks a rule of the specification; `rule` is its name."""

    def __init__(self, message: str, rule: str = "") -> None:
        super().__init__(message)
        self.rule = rule


class InvalidGraphError(RuleError):
    """An ERROR_IF condition holds, or the graph is malformed."""


class UnpredictableError(RuleError):
    """A REQUIRE or LEVEL_CHECK condition fails, so the specification defines no result."""


class UnpredictableWarning(UnpredictableError, UserWarning):
    """A REQUIRE condition failed, and the run went on. A filter that raises it raises an `UnpredictableError`."""
