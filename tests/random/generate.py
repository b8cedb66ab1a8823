"""Makes a random program from a seed. Every program ends, keeps its values small, and logs what it does."""

import random
import re

# What every program may use. `t` logs the order of evaluation, and `keep` bounds what a variable can hold.
PRELUDE = """
def t(tag, value):
    log.append(tag)
    return value
def keep(value):
    if type(value) is int and abs(value) > 1 << 200:
        return value % 1000003
    return value[:12] if isinstance(value, (str, list, tuple)) else value
def show(*values):
    log.append(repr(values))
def note(error):
    log.append(f"{type(error).__name__}({error})<{type(error.__context__).__name__},{type(error.__cause__).__name__}")
class Oops(Exception):
    pass
class Guard:
    def __init__(self, tag, swallows):
        self.tag, self.swallows = tag, swallows
    def __enter__(self):
        return t("enter", self.tag)
    def __exit__(self, kind, error, traceback):
        show("exit", self.tag, kind and kind.__name__)
        return self.swallows
class Box:
    shared = 7
    def __init__(self, v=0):
        self.v = v
    def get(self, plus=0):
        return self.v + plus
    @property
    def twice(self):
        return self.v * 2
    def __call__(self, *args, **options):
        return len(args) + len(options) + self.v
class Crate(Box):
    def get(self, plus=1):
        return super().get(plus) - 3
"""

VARIABLES = {"int": ["a", "b", "c"], "float": ["x", "y"], "str": ["s", "u"], "list": ["p", "q"]}
START = "a, b, c, x, y, s, u, p, q, d, o = 3, -7, 12, 1.5, -0.25, 'héllo', 'a b', [1, 2, 3], [5], {1: 2}, Box(4)"
ERRORS = ["Oops", "ValueError", "KeyError", "ZeroDivisionError", "IndexError", "ArithmeticError", "LookupError"]

LITERALS = {
    "int": "0 1 2 3 -1 -5 7 10 255 2147483647 -2147483649 9007199254740993 9223372036854775807 (-2**63) (2**64+1) True",
    "float": "0.0 -0.0 0.1 0.5 2.5 -1.75 1e16 1e-7 123456.789 9.995 1e308 5e-324 float('inf') float('nan')",
    "str": "'' 'a' 'abc' 'Zß' 'x,y,,z' '12' '日本語' 'a\\tb\\n' \"it's\"",
    "list": "[] [0] [3,1,2] list(range(6)) [2,2,-4,9]",
    "small": "0 1 2 3 -1 -2 5",
    "bound": "None None 0 1 2 -1 -3 4 100 -100",
    "step": "None 1 2 -1 -2 3",
    "int_spec": "d 5d <5 ^+7 08d , _x #o #b =+9,d 010, X e .1f",
    "float_spec": "f .2f .0f 10.3e g .3g +08.2f ,.1f % .0% #g <9 .12 z.1f",
    "str_spec": "s 6 >6 *^9 .2 8.3",
}

# A $kind in a template stands for an expression of that kind, and @kind for a variable.
EXPRESSIONS = {
    "int": """($int + $int); ($int - $int); ($int * $int); ($int // $int); ($int % $int); ($int & $int); ($int | $int);
        ($int ^ $int); ($int << $small); ($int >> $small); (-$int); (~$int); abs($int); (($int % 50) ** ($int % 9));
        len($str); len($list); $list[$small]; sum($list); max($int, $int); min($list, default=$int); int($float);
        round($float); divmod($int, $int)[$small]; ($int if $bool else $int); ($int and $int); ($int or $int);
        $str.find($str); $list.count($int); d.get($small, $int); d[$small]; o.v; o.get(); o.get(plus=$int); o.twice;
        o.shared; o(*$list, k=$int); (lambda a, b=$int: a - b + c)($int); sum(e * a for e in $list if $bool);
        t($small, $int); (0 + $bool); round($int, $small); $call""",
    "float": """($float + $float); ($float - $int); ($int * $float); ($float / $float); ($int / $int);
        ($float // $float); ($float % $float); (-$float); abs($float); float($int); round($float, $small); (abs($float) ** $small);
        ($float if $bool else $float); max($float, $float); t($small, $float)""",
    "str": """($str + $str); ($str * $small); $str[$bound:$bound]; $str[$bound:$bound:$step]; $str[$small]; str($int);
        repr($float); repr($str); $str.upper(); $str.strip(); $str.replace($str, $str); $str.join(map(str, $list));
        format($int, '$int_spec'); format($float, '$float_spec'); format($str, '$str_spec'); hex($int);
        f'{@int:$int_spec}|{@float:$float_spec}|{@str!r:$str_spec}'; f'{@int=} {@list} {@float!s:>{$small + 6}}';
        ('%5d %-6s %r' % ($int, $str, $float)); ('%+.2f %x %%' % ($float, $int)); '{1}{0:>4}'.format($int, $str);
        str($str.split(',')); $str.center($small + 7, '.'); ($str or $str); t($small, $str)""",
    "list": """($list + $list); ($list * $small); $list[$bound:$bound]; $list[$bound:$bound:$step]; [$int, $int];
        [*$list, $int]; sorted($list, key=lambda e: e % 3); list(reversed($list)); [e + $int for e in $list if $bool];
        [e * g for e in $list[:3] for g in $list[:3]]; [g() for g in [lambda: e for e in $list]]; list(d.values());
        list(range($small, $small * 3, $small)); [e - g for e, g in zip($list, $list)]; list($generator);
        sorted({e % 5 for e in $list}); list({e: a for e in $list}); t($small, $list)""",
    "bool": """($int < $int); ($int == $int); ($int >= $float); ($float != $float); ($str <= $str); ($list > $list);
        ($int < $int <= $int); ($int in $list); ($str not in $str); (not $any); ($bool and $bool); ($bool or $bool);
        ($small in d); any(e > $int for e in $list); (d.get($small) is None); bool($any); ($any == $any)""",
}

SIMPLE_STATEMENTS = """@int = keep($int); @int = keep($int); @float = $float; @str = keep($str); @list = keep($list);
    show($any); show($any, $any); @int += $small; @int -= $int % 97; @int //= $int; @int ^= $small; @float *= $float;
    @int, @int = @int, keep($int); @int, *@list = keep($list); @int, (@int, @float) = $small, [$small, $float];
    @list[$small] = keep($int); @list[$small] += $small; del @list[$bound:$bound:$step]; d[$small] = keep($int);
    del d[$small]; o.v = keep($int); o.v += $small; o = Crate($small); o = Box($small); o.shared = $small;
    Box.shared = $small; assert $bool, $str; @int = @int = keep($int); show(@int + (@int := $small), @int);
    @list[$bound:$bound] = $list[:1]; show($any + $any)"""


def templates(text):
    return [template.strip() for template in text.split(";")]


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.functions, self.generators = [], [], []
        self.budget, self.serial = self.random.randint(20, 120), 0

    def chance(self, probability):
        return self.random.random() < probability

    def expression(self, kind, depth):
        choose = self.random.choice
        if kind == "any":
            kind = choose(["int", "int", "float", "str", "list", "bool"])
        if kind in ("call", "generator"):
            names = self.functions if kind == "call" else self.generators
            forms = ["($int)", "($int, $int)", "($int, n=$int)", "(*$list[:2])", "(**{'m': $int})"]
            return self.expand(choose(names) + choose(forms), depth) if names else "0" if kind == "call" else "()"
        if kind in EXPRESSIONS and (kind == "bool" or (depth > 0 and self.chance(0.7))):
            return self.expand(choose(templates(EXPRESSIONS[kind])[: None if depth > 0 else 6]), depth - 1)
        if kind in VARIABLES and self.chance(0.6):
            return choose(VARIABLES[kind])
        literal = choose(LITERALS[kind].split())
        return f"({literal})" if literal[0] == "-" else literal

    def expand(self, template, depth=3):
        def fill(found):
            return self.random.choice(VARIABLES[found[2]]) if found[1] == "@" else self.expression(found[2], depth)

        return re.sub(r"([$@])([a-z_]+)", fill, template)

    def emit(self, indent, template, depth=3):
        self.lines.append("    " * indent + self.expand(template, depth))

    def block(self, indent, context):
        for _ in range(self.random.randint(1, 4)):
            self.statement(indent, context)

    def clause(self, indent, template, context):
        self.emit(indent, template, 2)
        self.block(indent + 1, context)

    def statement(self, indent, context):
        """`context` holds "loop", "function", "generator" and "handler", as they apply."""
        self.budget -= 1
        self.serial += 1
        if self.budget > 0 and indent < 6 and self.chance(0.45):
            forms = [self.branch, self.for_loop, self.while_loop, self.attempt, self.attempt, self.guard, self.define]
            self.random.choice(forms)(indent, context)
        elif indent > 1 and self.chance(0.3):
            self.leave(indent, context)
        elif self.chance(0.5):
            self.emit(indent, self.random.choice(templates(SIMPLE_STATEMENTS)))
        else:
            self.emit(indent, "try: " + self.random.choice(templates(SIMPLE_STATEMENTS)))
            self.emit(indent, "except Exception as error: note(error)")

    def leave(self, indent, context):
        error = self.random.choice(ERRORS)
        ways = [f"raise {error}($small)", f"raise {error} from {self.random.choice(['None', 'Oops(1)'])}"]
        ways += ["break", "continue"] * 2 * ("loop" in context) + ["raise"] * ("handler" in context)
        ways += ["return keep($int)"] * 2 * ("function" in context)
        if "generator" in context:
            ways += ["yield keep($int)", "show((yield $small))", "yield from $list[:2]"] * 3
        self.emit(indent, self.random.choice(["", "if $bool: "]) + self.random.choice(ways), 1)

    def branch(self, indent, context):
        self.clause(indent, "if $bool:", context)
        if self.chance(0.3):
            self.clause(indent, "elif $any:", context)
        if self.chance(0.5):
            self.clause(indent, "else:", context)

    def for_loop(self, indent, context):
        heads = ["@int in range($small)", "@int in $list[:3]", "@int, @str in enumerate($str[:3])"]
        self.clause(
            indent, f"for {self.random.choice([*heads, '_, @int in zip(range(3), $generator)'])}:", context | {"loop"}
        )
        if self.chance(0.3):
            self.clause(indent, "else:", context)

    def while_loop(self, indent, context):
        counter = f"turns{self.serial}"
        self.emit(indent, f"{counter} = 0")
        self.clause(indent, f"while ({counter} := {counter} + 1) < 4 and ($bool or a):", context | {"loop"})
        if self.chance(0.3):
            self.clause(indent, "else:", context)

    def attempt(self, indent, context):
        self.clause(indent, "try:", context)
        handlers = self.random.randint(0, 2)
        for _ in range(handlers):
            first, second = self.random.sample([*ERRORS, "Exception", "Exception"], 2)
            self.emit(indent, f"except {self.random.choice([first, f'({first}, {second})'])} as error:")
            self.emit(indent + 1, "note(error)")
            self.block(indent + 1, context | {"handler"})
        if handlers and self.chance(0.3):
            self.clause(indent, "else:", context)
        if not handlers or self.chance(0.4):
            # When a dropped generator is closed is not the language's to say, so its cleaning up leaves no trace.
            self.clause(indent, "except Oops:" if "generator" in context else "finally:", context)

    def guard(self, indent, context):
        if "generator" in context:
            return self.branch(indent, context)
        heads = ["Guard($small, $bool)", "Guard($small, False) as @int", "Guard(1, True), Guard($small, $bool) as @int"]
        self.clause(indent, f"with {self.random.choice(heads)}:", context)

    def define(self, indent, context):
        name, is_generator = f"f{self.serial}", self.chance(0.4)
        self.emit(indent, f"def {name}(m, n=$small):")
        names = [name for group in VARIABLES.values() for name in group] + ["o"]
        self.random.shuffle(names)
        own = self.random.randint(0, 3)
        self.emit(indent + 1, f"{'nonlocal' if 'function' in context else 'global'} {', '.join(names[own:])}")
        for local in names[:own]:
            self.emit(indent + 1, f"{local} = {'m' if local in 'abc' else f'initial[{local!r}]'}")
        inner = {"function", "generator"} if is_generator else {"function"}
        if "function" in context:
            self.block(indent + 1, inner)
        else:
            # A `nonlocal` further in needs every variable to belong to a function.
            self.lines[-1 - own :] = ["    " * (indent + 1) + START]
            self.block(indent + 1, inner)
        self.emit(indent + 1, "yield n" if is_generator else "return keep(n + $int)", 1)
        (self.generators if is_generator else self.functions).append(name)
        self.emit(indent, f"show(list({name}($small)))" if is_generator else f"show({name}($int))", 1)

    def text(self):
        in_function = self.chance(0.7)
        self.lines += [START, "initial = dict(x=x, y=y, s=s, u=u, p=p[:], q=q[:], o=Box(1))", "Box.shared = 7"]
        self.lines += ["def main():", "    " + START] if in_function else ["if True:"]
        while self.budget > 0:
            self.emit(1, "try:")
            self.block(2, {"function"} if in_function else set())
            self.emit(1, "except Exception as error: note(error)")
        self.emit(1, "show(a, b, c, x, y, s, u, p, q, d, o.v)")
        return "\n".join(self.lines + ["show(main())"] * in_function) + "\n"
