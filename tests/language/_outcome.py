"""Runs a table of one-line cases, and prints what each gives or raises."""


def show(table, scope=None):
    scope = {} if scope is None else scope
    for line in table.strip().split("\n"):
        try:
            print(line, " => ", repr(run(line, scope)))
        except Exception as error:
            print(line, " raises ", type(error).__name__ + ":", error)


def run(line, scope):
    """A line is an expression, or statements followed by `;;` and the expression to show."""
    statements, _, expression = line.rpartition(";;")
    exec(statements, scope)
    return eval(expression.strip(), scope)
