"""What the bridge's tests call. CPython runs this."""

import collections
import enum
import sys
import threading
import weakref

Point = collections.namedtuple("Point", "x y")


class Colour(enum.IntEnum):
    RED = 1
    BLUE = 2


class Refusal(ValueError):
    def __init__(self, reason, *, code):
        super().__init__(reason)
        self.code = code


class Shape:
    sides = 0
    alive = weakref.WeakSet()

    def __init__(self, name):
        self.name, self.points, self.notes = name, [], {"tags": ["new"]}
        self.alive.add(self)

    def area(self):
        return 0

    def describe(self):
        return f"{self.name}: {self.sides} sides, area {self.area()}"

    @property
    def label(self):
        return self.name.upper()

    @classmethod
    def named(cls, name):
        return cls(name)

    def __add__(self, other):
        return self.area() + other

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.left_by = kind
        return kind is KeyError


def same(value):
    return value


def shown(value):
    return f"{type(value).__name__} {value!r}"


def run(source, **names):
    return eval(source, {**globals(), **names})


def call(function, *args, **options):
    return function(*args, **options)


def fail():
    raise Refusal("no", code=7)


def fail_from():
    try:
        {}["key"]
    except KeyError as error:
        raise RuntimeError("lookup") from error


def catch(function, kind):
    try:
        function()
    except kind as error:
        return repr(error)


def subclass(base):
    class Louder(base):
        def greet(self):
            return super().greet().upper()

    return Louder


def say(text):
    print(text)
    print(text, file=sys.stderr)


def on_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]
