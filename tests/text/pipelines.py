"""Small tokenizer.json files that between them have every supported part, and texts to try them on."""

import base64
import struct


def part(kind, **fields):
    return {"type": kind, **fields}


def numbered(tokens):
    return {token: id for id, token in enumerate(dict.fromkeys(tokens))}


def bpe(letters, merges, prefix="", **fields):
    pairs = [merge.split(" ") for merge in merges]
    vocab = numbered([*letters, *(left + right[len(prefix) :] for left, right in pairs)])
    return part("BPE", vocab=vocab, merges=pairs, continuing_subword_prefix=prefix or None, **fields)


def unigram(extra=(), **fields):
    scores = {"<unk>": 0.0, "▁": -2.0, "▁the": -3.0, "he": -3.5, "aa": -5.0, "aaa": -7.0, "▁a": -3.25, "fi": -4.5}
    scores |= dict.fromkeys([*LETTERS, *extra], -4.0)
    return part("Unigram", unk_id=0, vocab=[list(row) for row in scores.items()], **fields)


def charsmap(replacements):
    """SentencePiece's double array, with a whole block of 256 units for each node."""
    units, texts, blocks = [256 << 10] + [0] * 511, b"", {b"": 256}
    for key, replacement in replacements.items():
        path = b""
        for byte in key.encode():
            place, path = blocks[path] ^ byte, path + bytes([byte])
            if path not in blocks:
                blocks[path] = len(units)
                units[place] = byte | (place ^ len(units)) << 10
                units += [0] * 256
        units[place] |= 0x100
        units[blocks[path]] = 1 << 31 | len(texts)
        texts += replacement.encode() + b"\0"
    return base64.b64encode(struct.pack(f"<I{len(units)}I", 4 * len(units), *units) + texts).decode()


def file(model, added=(), **parts):
    vocab = model["vocab"] if isinstance(model["vocab"], dict) else numbered(row[0] for row in model["vocab"])
    ids = numbered([*vocab, *(content for content, _ in added)])
    flags = ("special", "normalized", "single_word", "lstrip", "rstrip")
    tokens = [{"id": ids[text], "content": text, **{flag: flag in on for flag in flags}} for text, on in added]
    return {"version": "1.0", "model": model, "added_tokens": tokens, **parts}


def template(before, after):
    special = {
        name: {"id": name, "ids": ids, "tokens": [name] * len(ids)} for name, ids in (("<", before), (">", after))
    }
    single = [{"SpecialToken": {"id": "<", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    single.append({"SpecialToken": {"id": ">", "type_id": 0}})
    return part("TemplateProcessing", single=single, pair=single, special_tokens=special)


def in_turn(field, *parts):
    return part("Sequence", **{field: list(parts)})


def bytes_as_letters(splits=True, adds_space=False):
    return part("ByteLevel", add_prefix_space=adds_space, trim_offsets=True, use_regex=splits)


def metaspace(scheme, splits=True):
    return part("Metaspace", replacement="▁", prepend_scheme=scheme, split=splits)


def split(behavior, invert=False, **pattern):
    return part("Split", pattern=pattern, behavior=behavior, invert=invert)


def spelling(pre_tokenizer=None, normalizer=None):
    """Its ids show every byte of every word, and where each word starts."""
    model = bpe([*BYTE_LETTERS, *("#" + letter for letter in BYTE_LETTERS)], [], "#")
    steps = [pre_tokenizer] if pre_tokenizer else []
    return file(model, normalizer=normalizer, pre_tokenizer=in_turn("pretokenizers", *steps, bytes_as_letters(False)))


LETTERS = "abcdefghijklmnopqrstuvwxyzé.,'?12"
BYTE_LETTERS = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 324))]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
BYTE_MERGES = ["h e", "Ġ t", "Ġt he", "a a", "aa a", "Ġ Ġ", "Ã ©", "' s", "1 2", "Ċ Ċ", "Ġ a", "aa aa"]
PIECES = numbered(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "the", "##aa", "中", *LETTERS, *("##" + x for x in LETTERS)])
WORD_PIECE = part(
    "WordPiece", vocab=PIECES, unk_token="[UNK]", continuing_subword_prefix="##", max_input_chars_per_word=8
)
WORDS = r"(?i:'s|'t)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
ADDED = [("<s>", ["special"]), ("<s>>", ["special", "rstrip"]), ("<mask>", ["special", "lstrip"])]
ADDED += [("The Café", ["normalized"]), ("ing", ["single_word"])]
BEHAVIORS = ("Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous")
BERT = part("BertNormalizer", clean_text=True, handle_chinese_chars=True, strip_accents=None, lowercase=True)

PIPELINES = {
    "bytes": file(
        bpe(BYTE_LETTERS, BYTE_MERGES),
        ADDED,
        pre_tokenizer=bytes_as_letters(adds_space=True),
        post_processor=part("RobertaProcessing", cls=["!", 0], sep=["#", 2], trim_offsets=True, add_prefix_space=True),
        decoder=bytes_as_letters(),
    ),
    "bytes after a regex": file(
        bpe([*BYTE_LETTERS, "Ġdo"], BYTE_MERGES, ignore_merges=True),
        pre_tokenizer=in_turn("pretokenizers", split("Isolated", Regex=WORDS), bytes_as_letters(False)),
        post_processor=in_turn("processors", bytes_as_letters(), template([1, 2], [])),
        decoder=bytes_as_letters(),
    ),
    "bytes as a fallback": file(
        bpe(["<unk>", "▁", *LETTERS, *BYTE_TOKENS], ["h e", "▁ t"], unk_token="<unk>", byte_fallback=True),
        ADDED[:3],
        pre_tokenizer=metaspace("first", False),
        decoder=in_turn(
            "decoders",
            part("Replace", pattern={"String": "▁"}, content=" "),
            part("ByteFallback"),
            part("Fuse"),
            part("Strip", content=" ", start=1, stop=0),
        ),
    ),
    "word ends": file(
        bpe(
            ["<unk>", *LETTERS, *(letter + "</w>" for letter in LETTERS)],
            ["h e</w>", "t he</w>"],
            unk_token="<unk>",
            fuse_unk=True,
            end_of_word_suffix="</w>",
        ),
        pre_tokenizer=part("Whitespace"),
        decoder=part("BPEDecoder", suffix="</w>"),
    ),
    "word pieces": file(
        WORD_PIECE,
        [("[CLS]", ["special"]), ("[SEP]", ["special"]), *ADDED],
        normalizer=BERT,
        pre_tokenizer=part("BertPreTokenizer"),
        post_processor=part("BertProcessing", cls=["[CLS]", 2], sep=["[SEP]", 3]),
        decoder=part("WordPiece", prefix="##", cleanup=True),
    ),
    "whole words, cut and padded": file(
        part("WordLevel", vocab=PIECES, unk_token="[UNK]"),
        pre_tokenizer=part("WhitespaceSplit"),
        post_processor=template([2], [3]),
        truncation={"max_length": 6, "strategy": "LongestFirst", "stride": 0, "direction": "Left"},
        padding={"strategy": {"Fixed": 3}, "direction": "Left", "pad_to_multiple_of": 4, "pad_id": 0}
        | {"pad_type_id": 0, "pad_token": "[PAD]"},
    ),
    "unigram": file(
        unigram(),
        ADDED,
        normalizer=part(
            "Precompiled", precompiled_charsmap=charsmap({"ﬁ": "fi", "e\u0301": "é", "\t": " ", "\x01": "", "T": "t"})
        ),
        pre_tokenizer=in_turn("pretokenizers", part("WhitespaceSplit"), metaspace("always")),
        post_processor=template([], [1]),
        decoder=metaspace("always"),
    ),
    "unigram with bytes": file(
        unigram(BYTE_TOKENS, byte_fallback=True),
        pre_tokenizer=metaspace("never"),
        decoder=in_turn("decoders", part("ByteFallback"), metaspace("never")),
    ),
    "first of several": spelling(
        in_turn("pretokenizers", part("WhitespaceSplit"), metaspace("first")),
        part("Strip", strip_left=False, strip_right=True),
    ),
    "digits": spelling(part("Digits", individual_digits=True), part("NFKC")),
    "numbers": spelling(part("Digits", individual_digits=False), part("NFC")),
    "punctuation": spelling(
        part("Punctuation", behavior="Contiguous"), in_turn("normalizers", part("NFKD"), part("StripAccents"))
    ),
    "delimiter": spelling(
        part("CharDelimiterSplit", delimiter="a"), in_turn("normalizers", part("Nmt"), part("NFD"), part("Lowercase"))
    ),
    "replacements": spelling(
        split("MergedWithNext", Regex=r"^\w|\d+$|b*"),
        in_turn(
            "normalizers",
            part("Prepend", prepend="_"),
            part("Replace", pattern={"Regex": " {2,}|a+"}, content="-"),
            part("ByteLevel"),
        ),
    ),
    **{f"split {each}": spelling(split(each, String=" ")) for each in BEHAVIORS},
    **{f"split {each}, inverted": spelling(split(each, True, String="a")) for each in BEHAVIORS},
}

TEXTS = [
    "",
    "  The Cafe\u0301's ﬁne, the café.\t\n\n",
    "<s>the <s>>  a <mask> sing ing The Café",
    "aaaaaaaaa baa 12345 ²\x01?! do not",
    "中文 ΟΣ 👩‍🚀\u00a0한\r\nx",
]
