"""Compare tensorc's tokenizers with Hugging Face's, on one thread. It needs the `tokenizers` package.

usage: compare.py TENSORC [tokenizer.json]...    10,000 texts for each file, and 300 for each of pipelines.py
       compare.py --expected                     write the peer's results for the tests
"""

import json
import os
import pathlib
import random
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).parent
BLOCKS = [(0x20, 0x7E), (0xA0, 0x24F), (0x391, 0x3CE), (0x400, 0x45F), (0x5D0, 0x5EA), (0x621, 0x669), (0x901, 0x970)]
BLOCKS += [(0xE01, 0xE3A), (0x1100, 0x11FF), (0x1E00, 0x1FFF), (0x2000, 0x209C), (0x2100, 0x22FF), (0x2460, 0x24FF)]
BLOCKS += [(0x3000, 0x30FF), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3), (0xFB00, 0xFB06), (0xFF01, 0xFF9F), (0, 0x1F)]
BLOCKS += [(0x300, 0x36F), (0x1D400, 0x1D7FF), (0x1F300, 0x1F64F), (0x1F900, 0x1F9FF), (0x20000, 0x200FF)]
ODDITIES = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\xa0",
    "\u3000",
    "\u200b",
    "\ufeff",
    "\u2028",
    "\x85",
    "\xad",
    "\ufffd",
    "▁",
]
ODDITIES += [
    "Zürich résumé",
    "İstanbul ΟΔΟΣ",
    "Straße",
    "👨‍👩‍👧",
    "🇫🇷",
    "👍🏽",
    "❤️",
    "1️⃣",
    "中文分词",
    "ไม่",
    "हिन्दी",
    "Tiếng Việt",
]
ODDITIES += [
    "'s",
    "'LL",
    " don't",
    " do not",
    "<s>",
    "<s>>",
    "</s>",
    "<mask>",
    "[MASK]",
    "<unk>",
    "<|endoftext|>",
    "ing",
]
ODDITIES += ["<|im_start|>", "<extra_id_1>", "The Café", "e\u0301", "##"]


def varied_texts(count):
    """Prose and code from this project, among words of many scripts, odd spaces, emoji and special tokens."""
    draw = random.Random(0)
    sources = [*HERE.parents[1].glob("docs/*.md"), *HERE.parents[1].glob("vm/*/*.c"), *HERE.glob("*.py")]
    lines = [line for path in sorted(sources) for line in path.read_text().splitlines(True)]

    def piece():
        first, last = draw.choice(BLOCKS)
        word = "".join(chr(draw.randint(first, last)) for _ in range(draw.randint(1, 8)))
        run = draw.choice("a0.-= \n") * draw.randint(1, 40)
        return draw.choices([draw.choice(lines), word, draw.choice(ODDITIES), " ", run], [3, 4, 4, 3, 1])[0]

    return ["".join(piece() for _ in range(draw.randint(0, 16))) for _ in range(count)]


def timed(function, inputs):
    start = time.process_time()
    return [function(each) for each in inputs], time.process_time() - start


def measure(load, encode, path, texts):
    (tokenizer,), loading = timed(load, [path])
    ids, encoding = timed(lambda text: encode(tokenizer, text), texts)
    decoded, decoding = timed(tokenizer.decode, ids)
    whole = [tokenizer.decode(each, skip_special_tokens=False) for each in ids]
    return {"rows": [list(row) for row in zip(ids, decoded, whole)], "seconds": [loading, encoding, decoding]}


def by_peer(path, texts):
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    from tokenizers import Tokenizer

    return measure(Tokenizer.from_file, lambda tokenizer, text: tokenizer.encode(text).ids, path, texts)


def by_tensorc(path):
    from tensorc import Tokenizer

    print(json.dumps(measure(Tokenizer.from_file, Tokenizer.encode, path, json.load(sys.stdin))))


def compare(command, name, path, texts):
    import subprocess

    output = subprocess.check_output([command, __file__, "--ours", path], input=json.dumps(texts).encode())
    ours, theirs = json.loads(output), by_peer(path, texts)
    wrong = [rows for rows in zip(texts, ours["rows"], theirs["rows"]) if rows[1] != rows[2]]
    times = zip(("load", "encode", "decode"), ours["seconds"], theirs["seconds"])
    print(
        f"{name}: {len(wrong)} of {len(texts)} differ", *(f"{what} {a:.3f}/{b:.3f} s" for what, a, b in times), sep="; "
    )
    if wrong:
        print(*map(ascii, min(wrong, key=lambda rows: len(rows[0]))), sep="\n")
    return not wrong


def small_files():
    from pipelines import PIPELINES

    for name, description in PIPELINES.items():
        with tempfile.NamedTemporaryFile("w") as file:
            json.dump(description, file)
            file.flush()
            yield name, file.name


def write_expected():
    from pipelines import TEXTS

    lines = [
        f"{json.dumps(name)}: {json.dumps(by_peer(path, TEXTS)['rows'], ensure_ascii=False, separators=',:')}"
        for name, path in small_files()
    ]
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(command, *paths):
    if command == "--expected":
        return write_expected()
    if command == "--ours":
        return by_tensorc(*paths)
    texts = varied_texts(10_000 if paths else 300)
    agreements = [compare(command, name, path, texts[:300]) for name, path in small_files()]
    agreements += [compare(command, path, path, texts) for path in paths]
    return not all(agreements)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
