"""Random damage to bytes, to JSON and to script, which keeps most of the structure."""

import copy
import re
import struct

EDGES = [0, 1, 2, 3, 7, 64, 65, 255, 2**15, 2**31 - 1, 2**31, 2**32, 2**60, 2**63 - 1, -1, -(2**63)]
DTYPES = ["bool", "int8", "uint64", "int32", "float16", "bfloat16", "float64", "index", "handle"]
DTYPES += ["float32x4", "int32x3", "indexx4", "boolx4", "void", "int4"]


def _repeats(rng):
    return range(rng.choice([1, 1, 1, 2, 2, 3, 6]))


def damaged_bytes(rng, original, keep_length=False):
    data = bytearray(original)
    for _ in _repeats(rng):
        at, other = (rng.randrange(len(data) + 1) for _ in range(2))
        width = rng.choice([1, 2, 4, 8])
        way = rng.randrange(6)
        if way == 0:
            data[at : at + width] = rng.randbytes(width)
        elif way == 1:
            data[at : at + 1] = bytes((x + rng.choice([1, -1])) % 256 for x in data[at : at + 1])
        elif way == 2:
            data[at:at] = data[other : other + rng.randrange(64)]
        elif way == 3:
            del data[at : at + rng.choice([width, len(data)])]
        else:
            data[at : at + width] = struct.pack("<q", rng.choice(EDGES))[:width]
    return bytes(data.ljust(len(original), b"\0")[: len(original)] if keep_length else data)


def _other_value(rng, nodes, position, key, value):
    if rng.random() < 0.05:
        return rng.choice([None, [], {}, "", 0.5, True, [None], [[0]], *EDGES])
    if isinstance(value, list) and value:
        items, at = list(value), rng.randrange(len(value))
        changed = _other_value(rng, nodes, position, key, items[at])
        items[at : at + 1] = rng.choice([[], [items[at]] * 2, [changed], [changed], [changed]])
        return items
    if type(value) is int and (nodes[position].get("kind") == "IntImm" or key == "value_index"):
        return rng.choice([*EDGES, value + 1, value - 1])
    if type(value) is int and 0 <= value < position:
        field = rng.choice(["kind", "dtype", "dtype"])
        return rng.choice(
            [i for i in range(position) if nodes[i].get(field) == nodes[value].get(field)]
        )
    if key in ("dtype", "declared"):
        return rng.choice(DTYPES)
    if key == "mode":
        return rng.choice(["serial", "parallel", "vectorized", "unrolled"])
    return rng.choice([node[key] for node in nodes if key in node])


def damaged_document(rng, original):
    """Fields get values that fit them well enough to pass the reader, as often as not."""
    nodes = copy.deepcopy(original["nodes"])
    for _ in _repeats(rng):
        position = rng.randrange(len(nodes))
        key = rng.choice([key for key in nodes[position] if key != "kind"] or ["kind"])
        nodes[position][key] = _other_value(rng, nodes, position, key, nodes[position][key])
    return original | {"nodes": nodes}


def _other_word(rng, word, words):
    if word.isdigit():
        return str(rng.choice([*EDGES, 4, 5, 0.5, "1e400", None, "()", "''"]))
    if word.strip('"') in ("int32", "float32"):
        return repr(rng.choice(DTYPES))
    alike = [
        other
        for other in words
        if (other[0].isalpha(), "." in other) == (word[0].isalpha(), "." in word)
    ]
    return rng.choice(["", rng.choice(words), *[rng.choice(alike)] * 6])


def damaged_script(rng, original, vocabulary):
    """Damages a script with its own words and those of `vocabulary`, so that it stays harmless to
    run."""
    lines = original.splitlines()
    pattern = re.compile(r'"\w*"|[A-Za-z_][\w.]*|\d+|//|[<>=!]=|[-+*%<>,]')
    words = pattern.findall(original) + rng.sample(vocabulary, 8)
    for _ in _repeats(rng):
        at = rng.randrange(len(lines))
        line, found = lines[at], list(pattern.finditer(lines[at]))
        if found and rng.random() < 0.75:
            word = rng.choice(found)
            lines[at] = line[: word.start()] + _other_word(rng, word[0], words) + line[word.end() :]
        else:
            indent = line[: len(line) - len(line.lstrip())]
            moved = indent + rng.choice(lines).lstrip()
            lines[at : at + 1] = rng.choice([[""], [moved], [moved, line], [line[4:]]])
    return "\n".join(lines)
