"""Interpreter speed without tensors. Prints each case's name, best time in milliseconds, and result."""

import time


def fib(n):
    return n if n < 2 else fib(n - 1) + fib(n - 2)


def calls():
    return fib(29)


def loops():
    total = 0
    for i in range(2000000):
        if i % 3 == 0:
            continue
        total += i & 7
    return total


def floats():
    x, v = 1.0, 0.0
    for _ in range(1500000):
        v -= x * 0.001
        x += v * 0.001
    return int(x * 1e6)


class Counter:
    def __init__(self):
        self.count = 0

    def add(self, amount):
        self.count += amount
        return self


def methods():
    counter = Counter()
    for i in range(800000):
        counter.add(i & 3).add(1)
    return counter.count


def containers():
    table = {}
    for i in range(400000):
        key = i * 7919 % 5003
        if key not in table:
            table[key] = []
        table[key].append((i, key))
    return sum(len(items) for items in table.values())


for case in (calls, loops, floats, methods, containers):
    times = []
    for _ in range(5):
        start = time.perf_counter()
        result = case()
        times.append(time.perf_counter() - start)
    print(case.__name__, round(min(times) * 1e3, 1), result)
