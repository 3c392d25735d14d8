"""Seeded damage to files. FASTSEG_FUZZ=100 makes every fuzz test a hundred times longer."""

import os

TOKENS = [b"\0", b"\xff", b'"', b",", b";", b"\n", b"/", b"../", b"~x", b"-1", b"1e999", b"NaN", b"[", b"x" * 5000]


def rounds(count):
    return range(count * int(os.environ.get("FASTSEG_FUZZ", "1")))


def mutations(data, random, count, within=None):
    """Copies with a few bits flipped or pieces cut or put in, among the first `within` bytes."""
    for _ in rounds(count):
        damaged = bytearray(data)
        for _ in range(random.integers(1, 4)):
            place, kind = random.integers(min(len(damaged), within or len(damaged)) + 1), random.integers(8)
            token = TOKENS[random.integers(len(TOKENS))]
            if kind < 4 and place < len(damaged):
                damaged[place] ^= 1 << random.integers(8)
            elif kind < 6:
                damaged[place : place + len(token) * (kind == 4)] = token
            else:
                del damaged[place : place + random.integers(1, 9) if kind == 6 else None]
        yield bytes(damaged)
