"""How to get the optional dependencies."""


def install_advice(extra: str) -> str:
    return f"install the extra with `pip install 'tosa-jit[{extra}]'`, or in a clone `pip install '.[{extra}]'`"
